#pragma once

#include "base/clock.h"

namespace despina::telemetry {

/// What the command line says of the metrics page.
struct MetricsOptions {
  bool machine_gauges = true;
  Duration interval = std::chrono::seconds(2);
};

}  // namespace despina::telemetry
