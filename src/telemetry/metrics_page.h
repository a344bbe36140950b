#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "telemetry/machine_gauges.h"
#include "telemetry/model_stats.h"

namespace despina::telemetry {

struct ModelReport {
  std::string name;
  std::int64_t version = 0;
  std::map<std::string, std::string> tags;
  ModelCounts counts;
};

/// The page that Prometheus scrapes, in its text format.
std::string metrics_page(std::span<const ModelReport> models, const std::optional<MachineLoad>& machine);

}  // namespace despina::telemetry
