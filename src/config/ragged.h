#pragma once

#include <string>
#include <vector>

#include "config/model_config.h"

namespace despina::config {

/// An input that describes how the requests of a ragged batch lie in `source`.
struct BatchInput {
  /// Numbered as in `config.pbtxt`.
  enum class Kind { count, running_count, running_count_from_zero, largest_count, row_shape, flat_row_shape };
  Kind kind;
  std::string name;
  DataType type;
  std::string source;
};

/// An output whose share for each request has the variable dimensions of that request's `source`.
struct BatchOutput {
  std::string name;
  std::string source;
};

struct RaggedBatching {
  std::vector<BatchInput> inputs;
  std::vector<BatchOutput> outputs;
};

RaggedBatching ragged_batching(const ModelConfig& config);

}  // namespace despina::config
