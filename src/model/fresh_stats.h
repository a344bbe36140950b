#pragma once

#include <memory>

#include "config/model_config.h"
#include "telemetry/model_stats.h"

namespace despina::model {

/// The counters for a version that replaces no other copy of itself.
std::shared_ptr<telemetry::ModelStats> fresh_stats(const config::ModelConfig& config,
                                                   const telemetry::MetricsOptions& options);

/// Passes a version's counters on to its rebuilt copy: the statistics start again, while the metrics go on.
void renew_stats(telemetry::ModelStats& stats, const config::ModelConfig& config);

}  // namespace despina::model
