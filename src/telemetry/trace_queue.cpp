#include "telemetry/trace_queue.h"

#include <utility>

#include <pthread.h>

namespace despina::telemetry {

TraceQueue::TraceQueue(std::unique_ptr<TraceSink> sink, Logger log)
    : sink_(std::move(sink)), pace_(sink_->pace()), log_(std::move(log)), thread_([this] { run(); }) {
  pthread_setname_np(thread_.native_handle(), "despina-trace");
}

void TraceQueue::push(TraceTree trace) {
  const std::size_t weight = sink_->weight(trace);
  const std::scoped_lock lock(mutex_);
  // An empty queue takes any one trace, or a large one could never pass.
  if (closing_ || (!entries_.empty() && weight_ + weight > pace_.capacity)) {
    ++lost_;
    has_overflowed_ = is_full_ = true;
    changed_.notify_all();
    return;
  }
  entries_.push_back({std::move(trace), weight, Clock::now() + pace_.delay});
  weight_ += weight;
  if (entries_.size() == 1 || weight_ >= pace_.batch) changed_.notify_all();
}

void TraceQueue::close(Duration patience) {
  std::unique_lock lock(mutex_);
  if (std::exchange(closing_, true)) return;
  changed_.notify_all();
  changed_.wait_for(lock, patience, [&] { return drained_; });
  lock.unlock();
  hurry_.request_stop();
  thread_.join();
}

std::vector<TraceTree> TraceQueue::next_batch() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closing_ || !entries_.empty(); });
  if (entries_.empty()) {
    drained_ = true;
    changed_.notify_all();
    return {};
  }
  changed_.wait_until(lock, TimePoint(entries_.front().due),
                      [&] { return closing_ || is_full_ || weight_ >= pace_.batch; });
  is_full_ = false;

  std::vector<TraceTree> batch;
  std::size_t taken = 0;
  while (!entries_.empty() && (batch.empty() || taken + entries_.front().weight <= pace_.batch)) {
    taken += entries_.front().weight;
    batch.push_back(std::move(entries_.front().trace));
    entries_.pop_front();
  }
  weight_ -= taken;
  return batch;
}

void TraceQueue::run() {
  // Only changes are logged, so that a collector which is down does not fill the log.
  bool was_failing = false;
  bool told_of_overflow = false;
  for (std::vector<TraceTree> batch; !(batch = next_batch()).empty(); batch.clear()) {
    if (has_overflowed_ && !std::exchange(told_of_overflow, true)) {
      log_.write(Level::warning,
                 "traces come faster than they leave; despina_lost_traces_total counts the losses");
    }
    const Result<> written = within_memory([&] { return sink_->write(batch, hurry_.get_token()); });
    if (!written && !was_failing) {
      log_.write(Level::error, "traces are being lost: " + written.error().message);
    }
    if (written && was_failing) log_.write(Level::info, "traces are getting through again");
    was_failing = !written;
    if (!written) lost_ += batch.size();
  }
  sink_->finish();
  if (lost_ > 0) log_.write(Level::warning, std::format("{} traces were lost in all", lost_.load()));
}

}  // namespace despina::telemetry
