#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "base/clock.h"

namespace despina::steps {

/// One thread that runs tasks when they are due, so that any number of waits hold no core.
///
/// Threads: call it from anywhere, its own tasks included. Tasks run one at a time, with no lock held.
/// Lifetime: destroying it waits for the task in progress and drops the others.
class Timer {
 public:
  using Task = std::move_only_function<void()>;

  Timer();

  /// Runs `task` once: after `delay`, or as soon as `impatience` is stopped.
  void run_after(Duration delay, const std::stop_token& impatience, Task task);

 private:
  using Key = std::pair<TimePoint, std::uint64_t>;  // The ticket keeps equal times in order.
  struct Alarm {
    Task task;
    std::stop_callback<std::function<void()>> on_stop;
  };

  void hasten(Key key);
  void work(const std::stop_token& stopping);

  std::atomic<std::uint64_t> tickets_ = 0;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<Key, std::unique_ptr<Alarm>> alarms_;  // Guarded by `mutex_`.
  std::jthread thread_;
};

}  // namespace despina::steps
