#include "model/alarms.h"

#include <utility>

#include <pthread.h>

#include "base/sleep.h"

namespace despina::model {

Alarms::Alarms() : watcher_([this](const std::stop_token& stop) { watch(stop); }) {
  pthread_setname_np(watcher_.native_handle(), "despina-alarms");
}

void Alarms::set(const std::shared_ptr<Listener>& listener, TimePoint time) {
  const std::scoped_lock lock(mutex_);
  if (listener->alarm_) {
    if ((*listener->alarm_)->first <= time) return;
    alarms_.erase(*listener->alarm_);
  }
  listener->alarm_ = alarms_.emplace(time, listener);
  if (time < sleeps_until_) changed_.notify_one();
}

void Alarms::cancel(Listener& listener) {
  const std::scoped_lock lock(mutex_);
  if (const auto alarm = std::exchange(listener.alarm_, std::nullopt)) alarms_.erase(*alarm);
}

void Alarms::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto next = [this] { return alarms_.empty() ? TimePoint::max() : alarms_.begin()->first; };
  while (!stop.stop_requested()) {
    if (next() > Clock::now()) {
      sleeps_until_ = next();
      sleep_until(changed_, lock, stop, sleeps_until_, [&] { return next() < sleeps_until_; });
    } else if (auto listener = alarms_.extract(alarms_.begin()).mapped().lock()) {
      listener->alarm_.reset();
      lock.unlock();
      std::exchange(listener, nullptr)->on_alarm();
      lock.lock();
    }
  }
}

}  // namespace despina::model
