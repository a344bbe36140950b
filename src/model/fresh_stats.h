#pragma once

#include <memory>

#include "config/model_config.h"
#include "telemetry/model_stats.h"

namespace despina::model {

/// The counters for a version that replaces no other copy of itself.
inline std::shared_ptr<telemetry::ModelStats> fresh_stats(const config::ModelConfig& /*config*/,
                                                          const telemetry::MetricsOptions& /*options*/) {
  return std::make_shared<telemetry::ModelStats>();
}

}  // namespace despina::model
