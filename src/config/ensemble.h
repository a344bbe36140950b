#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/model_config.h"
#include "config/wiring.h"

namespace despina::config {

struct StepModel {
  std::string name;
  std::optional<std::int64_t> version;  ///< The highest that is ready, if not given.
};

/// The model of each step, in the file's order. None for a model that is no ensemble.
std::vector<StepModel> step_models(const ModelConfig& config);

/// Checks an ensemble against the completed configs of `step_models`, and fills in what follows from them.
Result<ModelConfig> complete_ensemble(const ModelConfig& config, std::span<const ModelConfig* const> steps);

Wiring wiring_of(const ModelConfig& ensemble);

}  // namespace despina::config
