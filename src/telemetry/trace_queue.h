#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <thread>

#include "base/result.h"
#include "telemetry/logger.h"
#include "telemetry/recording.h"

namespace despina::telemetry {

/// Where finished traces go.
class TraceSink {
 public:
  /// How traces wait for this sink. The sizes are in the unit of `weight`.
  struct Pace {
    std::size_t capacity = 0;
    std::size_t batch = 0;
    Duration delay{};  ///< How long a trace waits for its batch to fill.
  };

  virtual ~TraceSink() = default;

  virtual Pace pace() const = 0;

  /// May be called from any thread.
  virtual std::size_t weight(const TraceTree& trace) const = 0;

  /// A failure loses the batch. A sink that waits for another machine must give up on `hurry`.
  virtual Result<> write(std::span<const TraceTree> batch, const std::stop_token& hurry) = 0;

  /// Follows the last `write`.
  virtual void finish() {}
};

/// Hands traces to a sink in batches, on a thread of its own that sleeps while there are none.
/// Safe to call from any thread.
class TraceQueue {
 public:
  TraceQueue(std::unique_ptr<TraceSink> sink, Logger log);
  ~TraceQueue() { close({}); }

  /// Never waits: a trace for which there is no room is lost.
  void push(TraceTree trace);

  /// Passes on all that is queued, and after `patience` tells the sink to hurry. Later traces are lost.
  /// Calls must not overlap.
  void close(Duration patience);

  std::uint64_t lost() const { return lost_; }

 private:
  struct Entry {
    TraceTree trace;
    std::size_t weight;
    TimePoint due;
  };

  void run();
  /// Empty once the queue is closed and drained.
  std::vector<TraceTree> next_batch();

  const std::unique_ptr<TraceSink> sink_;
  const TraceSink::Pace pace_;
  const Logger log_;
  std::stop_source hurry_;
  std::atomic<std::uint64_t> lost_ = 0;
  std::atomic<bool> has_overflowed_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  std::size_t weight_ = 0;
  bool is_full_ = false;  // A trace found no room since the last batch.
  bool closing_ = false;
  bool drained_ = false;

  std::thread thread_;
};

}  // namespace despina::telemetry
