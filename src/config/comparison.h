#pragma once

#include "config/model_config.h"

namespace despina::config {

/// How far apart two configs are for a version that both select, so `version_policy` does not count.
enum class Difference { none, instances, more };

Difference compare(const ModelConfig& a, const ModelConfig& b);

}  // namespace despina::config
