#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/model_config.h"

namespace despina::config {

/// The `sequence_batching` block. Its tensors have the batch dimension, if the model has one.
struct SequenceBatching {
  enum class Strategy { direct, oldest };

  /// An input that tells the model one fact about a step.
  struct Control {
    enum class Kind { start, ready, end, id };
    Kind kind;
    std::array<Tensor, 2> false_true;  ///< For `id`, both are the id 0.
  };

  struct State {
    Tensor initial;  ///< Named as the model's input.
    std::string output_name;
    Shape pattern;
  };

  Strategy strategy = Strategy::direct;
  std::size_t slots_per_instance = 1;
  DynamicBatching batching;  ///< How each instance batches the steps that are ready.
  Duration max_idle{};
  bool iterative = false;
  std::vector<Control> controls;
  std::vector<State> states;
};

/// Requires: `config.sequence_batching`.
Result<SequenceBatching> read_sequence_batching(const ModelConfig& config,
                                                const std::filesystem::path& model_folder);

}  // namespace despina::config
