#pragma once

#include <stop_token>
#include <string>

#include "base/clock.h"
#include "base/result.h"
#include "telemetry/trace_options.h"

namespace despina::telemetry {

/// Posts JSON to the collector on a connection of its own, and waits for a status of 2xx.
/// Gives up at `deadline` or on `stop`, though not in the middle of looking up a name.
Result<> post_json(const CollectorOptions& collector, std::string json, TimePoint deadline,
                   const std::stop_token& stop);

}  // namespace despina::telemetry
