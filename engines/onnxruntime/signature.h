#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include <onnxruntime_cxx_api.h>

#include "despina/engine.h"
#include "log.h"

namespace despina::onnx {

/// A model's inputs and outputs, as the host is told of them.
class Signature {
 public:
  /// Leaves out, with a log line, what the protocol cannot carry. Throws a `Failure` if the model is of no
  /// use without it.
  Signature(const Ort::Session& session, const Log& log);
  Signature(const Signature&) = delete;

  std::span<const DespinaTensorSpec* const> inputs() const { return inputs_; }
  std::span<const DespinaTensorSpec* const> outputs() const { return outputs_; }

  bool has_strings() const;

 private:
  struct Tensor {
    std::string name;
    std::vector<std::int64_t> shape;
    DespinaTensorSpec spec;
  };

  const DespinaTensorSpec* add(std::string name, const Ort::TypeInfo& type, bool optional);

  std::deque<Tensor> tensors_;
  std::vector<const DespinaTensorSpec*> inputs_;
  std::vector<const DespinaTensorSpec*> outputs_;
};

}  // namespace despina::onnx
