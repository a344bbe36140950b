#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "telemetry/machine_gauges.h"
#include "telemetry/model_stats.h"

namespace despina::telemetry {

struct ModelReport {
  std::string name;
  std::int64_t version = 0;
  std::string name_space;  ///< Empty unless models are kept apart by repository.
  std::map<std::string, std::string> tags;
  bool caches = false;
  std::shared_ptr<const ModelStats> stats;
};

struct ServerReport {
  std::vector<ModelReport> models;
  std::optional<MachineLoad> machine;
  std::optional<std::uint64_t> lost_traces;
};

/// The page that Prometheus scrapes, in its text format.
std::string metrics_page(const ServerReport& server, const MetricsOptions& options);

}  // namespace despina::telemetry
