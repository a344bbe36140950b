#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string_view>

#include "telemetry/caller.h"
#include "telemetry/logger.h"
#include "telemetry/trace.h"
#include "telemetry/trace_settings.h"

namespace despina::telemetry {

/// Chooses the requests to trace, and writes their traces out. Safe to call from any thread.
class Tracer {
 public:
  Tracer(const TraceOptions& options, const Logger& log);

  /// Writes out the traces that have ended. One that ends later is lost.
  ~Tracer();

  /// Whether `sample` may give a trace at all. Costs one load.
  bool is_on() const { return on_.load(std::memory_order_relaxed); }

  /// Null for a request that is not to be traced.
  std::shared_ptr<Trace> sample(std::string_view model, TraceContext context);

  /// Applies all of `changes` or none, and returns every setting. An empty `model` means the server.
  Result<TraceValues> update_settings(std::string_view model, const TraceValues& changes);

  /// How many traces could not be written. Nothing if there is nowhere to write them.
  std::optional<std::uint64_t> lost() const;

 private:
  struct Shared;
  const std::shared_ptr<Shared> shared_;
  std::atomic<bool> on_;
};

}  // namespace despina::telemetry
