#pragma once

#include <vector>

#include "base/clock.h"

namespace despina::telemetry {

struct Quantile {
  double rank = 0;   ///< From 0 to 1.
  double error = 0;  ///< By how much the rank of the estimate may be off.
};

/// What the command line says of the metrics page.
struct MetricsOptions {
  bool machine_gauges = true;
  Duration interval = std::chrono::seconds(2);
  bool latency_counters = true;
  bool latency_histograms = false;
  bool latency_summaries = false;
  std::vector<Quantile> quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.95, 0.001}, {0.99, 0.001}, {0.999, 0.001}};
};

}  // namespace despina::telemetry
