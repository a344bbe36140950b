#include "model/fresh_stats.h"

#include "config/model_metrics.h"

namespace despina::model {

std::shared_ptr<telemetry::ModelStats> fresh_stats(const config::ModelConfig& config,
                                                   const telemetry::MetricsOptions& options) {
  auto stats = std::make_shared<telemetry::ModelStats>(options);
  renew_stats(*stats, config);
  return stats;
}

void renew_stats(telemetry::ModelStats& stats, const config::ModelConfig& config) {
  stats.configure(config.decoupled, config::first_response_bounds(config));
  stats.restart_statistics();
}

}  // namespace despina::model
