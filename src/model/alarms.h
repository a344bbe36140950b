#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/clock.h"

namespace despina::model {

/// Watches the clock for all models. It has a thread outside the budget, so that a time-out fires on time
/// while every core is busy.
///
/// Threads: a listener may call in while it holds its own lock; listeners are called with no lock held.
class Alarms {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_alarm() = 0;

   private:
    friend Alarms;
    std::optional<std::multimap<TimePoint, std::weak_ptr<Listener>>::iterator> alarm_;  // Under their mutex.
  };

  Alarms();

  /// A listener has one alarm: the earliest that was set since it last went off.
  void set(const std::shared_ptr<Listener>& listener, TimePoint time);
  void cancel(Listener& listener);

 private:
  void watch(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::multimap<TimePoint, std::weak_ptr<Listener>> alarms_;
  TimePoint sleeps_until_ = TimePoint::min();
  std::jthread watcher_;
};

}  // namespace despina::model
