#pragma once

#include <array>
#include <memory>
#include <span>

#include "base/clock.h"
#include "telemetry/metrics_options.h"

namespace prometheus {
class Summary;
struct ClientMetric;
}  // namespace prometheus

namespace despina::telemetry {

enum class Latency { request, queue, compute_input, compute_infer, compute_output, cache_hit, cache_miss };

/// Estimates the quantiles of each latency over the last minute, in microseconds.
/// Safe to call from any thread.
class Summaries {
 public:
  explicit Summaries(std::span<const Quantile> quantiles);
  ~Summaries();

  void add(Latency latency, Duration sample);
  prometheus::ClientMetric collect(Latency latency) const;

 private:
  std::array<std::unique_ptr<prometheus::Summary>, 7> by_latency_;
};

}  // namespace despina::telemetry
