#include "telemetry/summaries.h"

#include <utility>

#include <prometheus/summary.h>

namespace despina::telemetry {

Summaries::Summaries(std::span<const Quantile> quantiles) {
  prometheus::Summary::Quantiles targets;
  for (const auto [rank, error] : quantiles) targets.emplace_back(rank, error);
  for (auto& summary : by_latency_) summary = std::make_unique<prometheus::Summary>(targets);
}

Summaries::~Summaries() = default;

void Summaries::add(Latency latency, Duration sample) {
  by_latency_[std::to_underlying(latency)]->Observe(
      std::chrono::duration<double, std::micro>(sample).count());
}

prometheus::ClientMetric Summaries::collect(Latency latency) const {
  return by_latency_[std::to_underlying(latency)]->Collect();
}

}  // namespace despina::telemetry
