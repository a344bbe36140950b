#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>

#include "base/clock.h"
#include "telemetry/metrics_options.h"

namespace despina::telemetry {

struct Tally {
  std::uint64_t count = 0;
  Duration total{};

  std::uint64_t nanoseconds() const { return total / std::chrono::nanoseconds(1); }

  void add(Duration sample) {
    ++count;
    total += sample;
  }
};

struct DurationHistogram {
  static constexpr std::array<std::int64_t, 20> bounds_us{
      10,     25,     50,      100,     250,     500,       1'000,     2'500,     5'000,      10'000,
      25'000, 50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000, 60'000'000};

  Tally tally;
  std::array<std::uint64_t, bounds_us.size() + 1> buckets{};  ///< Not cumulative; the last has no bound.

  void add(Duration sample);
};

/// The three stretches of a run: gathering its inputs, the engine's work, and cutting up its outputs.
template <class T>
struct Compute {
  T input{};
  T infer{};
  T output{};
};

enum class Failure { rejected, cancelled, backend, other };

/// Everything counted about one loaded version.
struct ModelCounts {
  std::uint64_t last_inference_ms = 0;  ///< Unix time.
  std::uint64_t rows = 0;               ///< Of successful requests.
  std::uint64_t executions = 0;
  std::uint64_t inline_executions = 0;
  std::int64_t pending = 0;
  Duration load_time{};

  DurationHistogram success;
  DurationHistogram queue;
  Compute<DurationHistogram> compute;
  Tally fail;
  std::array<std::uint64_t, 4> failures{};  ///< By `Failure`.

  std::map<std::int64_t, Compute<Tally>> by_batch_size;
  std::map<int, std::uint64_t> executions_by_width;
};

/// Safe to call from any thread.
class ModelStats {
 public:
  void record_load(Duration time);
  void record_success(std::int64_t rows, Duration queued, const Compute<Duration>& compute);
  void record_failure(Failure reason, Duration total);
  void record_execution(std::int64_t rows, int width, bool on_caller_thread,
                        const Compute<Duration>& compute);
  /// A request that the response cache answered, in place of `record_success`.
  void record_cache_hit(Duration /*total*/, Duration /*lookup*/) {}
  void record_cache_miss(Duration /*lookup_and_insert*/) {}
  void record_first_response(Duration /*since_arrival*/) {}
  void add_pending(std::int64_t requests) { pending_.fetch_add(requests, std::memory_order_relaxed); }

  /// For a version that was rebuilt: its statistics start again, while its metrics go on.
  void restart_statistics() {}

  ModelCounts snapshot() const;

 private:
  std::atomic<std::int64_t> pending_ = 0;
  mutable std::mutex mutex_;
  ModelCounts counts_;
};

}  // namespace despina::telemetry
