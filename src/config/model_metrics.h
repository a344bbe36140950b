#pragma once

#include <vector>

#include "config/model_config.h"

namespace despina::config {

/// The upper bounds of the first-response histogram in milliseconds: finite, ascending and distinct.
std::vector<double> first_response_bounds(const ModelConfig& config);

}  // namespace despina::config
