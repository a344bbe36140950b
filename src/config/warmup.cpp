#include "config/warmup.h"

#include "config/document.h"
#include "config/sample_data.h"

namespace despina::config {
namespace {

Result<Tensor> input_of(const std::string& name, const pb::ModelWarmup::Input& input,
                        const std::filesystem::path& model_folder) {
  const auto type = static_cast<DataType>(input.data_type());
  if (input.has_zero_data()) return zero_tensor(name, type, view(input.dims()));
  if (input.has_random_data()) return random_tensor(name, type, view(input.dims()));
  return file_tensor(name, type, view(input.dims()), model_folder / "warmup" / input.input_data_file());
}

}  // namespace

Result<std::vector<WarmupSample>> read_warmup(const ModelConfig& config,
                                              const std::filesystem::path& model_folder) {
  std::vector<WarmupSample> samples;
  for (const pb::ModelWarmup& written : config.document->message.model_warmup()) {
    if (written.batch_size() == 0) continue;
    WarmupSample& sample = samples.emplace_back(written.name(), static_cast<int>(written.batch_size()),
                                                std::max(written.count(), 1U));
    for (const auto& [name, input] : written.inputs()) {
      Shape& shape = sample.inputs.emplace_back(TRY(input_of(name, input, model_folder))).shape;
      if (config.max_batch_size > 0) shape.insert(shape.begin(), 1);
    }
  }
  return samples;
}

}  // namespace despina::config
