#pragma once

#include <memory>
#include <string_view>

#include "telemetry/logger.h"
#include "telemetry/trace.h"

namespace despina::telemetry {

/// What the command line says of tracing.
struct TraceOptions {};

/// The W3C headers with which a caller hands on its own trace. Empty if it sent none.
struct TraceContext {
  std::string_view parent;  ///< `traceparent`
  std::string_view state;   ///< `tracestate`
};

/// Chooses the requests to trace, and writes their traces out. Safe to call from any thread.
class Tracer {
 public:
  Tracer(const TraceOptions& /*options*/, const Logger& /*log*/) {}

  /// Whether `sample` may give a trace at all. Costs one load.
  bool is_on() const { return false; }

  /// Null for a request that is not to be traced.
  std::shared_ptr<Trace> sample(std::string_view /*model*/, TraceContext /*caller*/) { return nullptr; }
};

}  // namespace despina::telemetry
