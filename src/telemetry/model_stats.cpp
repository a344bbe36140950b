#include "telemetry/model_stats.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace despina::telemetry {
namespace {

template <class Sum>
void add(Compute<Sum>& sums, const Compute<Duration>& sample) {
  sums.input.add(sample.input);
  sums.infer.add(sample.infer);
  sums.output.add(sample.output);
}

}  // namespace

void DurationHistogram::add(Duration sample) {
  tally.add(sample);
  const std::int64_t us = std::chrono::ceil<std::chrono::microseconds>(sample).count();
  ++buckets[std::ranges::lower_bound(bounds_us, us) - bounds_us.begin()];
}

void ModelStats::record_load(Duration time) {
  const std::scoped_lock lock(mutex_);
  counts_.load_time = time;
}

void ModelStats::record_success(std::int64_t rows, Duration queued, const Compute<Duration>& compute) {
  const std::scoped_lock lock(mutex_);
  counts_.rows += rows;
  counts_.success.add(queued + compute.input + compute.infer + compute.output);
  counts_.queue.add(queued);
  add(counts_.compute, compute);
}

void ModelStats::record_failure(Failure reason, Duration total) {
  const std::scoped_lock lock(mutex_);
  counts_.fail.add(total);
  ++counts_.failures[std::to_underlying(reason)];
}

void ModelStats::record_execution(std::int64_t rows, int width, bool on_caller_thread,
                                  const Compute<Duration>& compute) {
  const auto now = std::chrono::system_clock::now();
  const std::scoped_lock lock(mutex_);
  counts_.last_inference_ms = now.time_since_epoch() / std::chrono::milliseconds(1);
  ++counts_.executions;
  if (on_caller_thread) ++counts_.inline_executions;
  ++counts_.executions_by_width[width];
  // Clients choose the sizes, so the large ones share entries.
  constexpr std::int64_t largest_exact = 1024;
  const auto rounded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(rows)));
  add(counts_.by_batch_size[rows <= largest_exact ? rows : rounded], compute);
}

ModelCounts ModelStats::snapshot() const {
  const std::scoped_lock lock(mutex_);
  ModelCounts counts = counts_;
  counts.pending = pending_.load(std::memory_order_relaxed);
  return counts;
}

}  // namespace despina::telemetry
