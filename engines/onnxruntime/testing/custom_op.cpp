// A custom operator library for the end-to-end tests. Its one operator is despina.test::Twice.

#include <cstdint>
#include <memory>

#include <onnxruntime_lite_custom_op.h>

namespace {

void twice(const Ort::Custom::Tensor<float>& input, Ort::Custom::Tensor<float>& output) {
  float* result = output.Allocate(input.Shape());
  for (std::int64_t i = 0; i < input.NumberOfElement(); ++i) result[i] = 2 * input.Data()[i];
}

struct Domain : Ort::CustomOpDomain {
  Domain() : Ort::CustomOpDomain("despina.test") { Add(op.get()); }

  std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op{
      Ort::Custom::CreateLiteCustomOp("Twice", "CPUExecutionProvider", twice)};
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the runtime looks for this name.
extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const Domain domain;
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
