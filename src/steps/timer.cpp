#include "steps/timer.h"

#include <pthread.h>

#include "base/sleep.h"

namespace despina::steps {

Timer::Timer() : thread_([this](const std::stop_token& stopping) { work(stopping); }) {
  pthread_setname_np(thread_.native_handle(), "despina-timer");
}

void Timer::run_after(Duration delay, const std::stop_token& impatience, Task task) {
  Key key{Clock::now() + delay, tickets_++};
  std::unique_ptr<Alarm> alarm(
      new Alarm{std::move(task), decltype(Alarm::on_stop)(impatience, [this, key] { hasten(key); })});
  const std::scoped_lock lock(mutex_);
  // A stop that came before the lock found nothing to hasten.
  if (impatience.stop_requested()) key.first = Clock::now();
  alarms_.emplace(key, std::move(alarm));
  changed_.notify_one();
}

void Timer::hasten(Key key) {
  const std::scoped_lock lock(mutex_);
  if (auto alarm = alarms_.extract(key)) {
    alarm.key().first = Clock::now();
    alarms_.insert(std::move(alarm));
    changed_.notify_one();
  }
}

void Timer::work(const std::stop_token& stopping) {
  const auto next_due = [this] { return alarms_.empty() ? TimePoint::max() : alarms_.begin()->first.first; };
  std::unique_lock lock(mutex_);
  while (!stopping.stop_requested()) {
    if (const TimePoint due = next_due(); due > Clock::now()) {
      sleep_until(changed_, lock, stopping, due, [&] { return next_due() < due; });
      continue;
    }
    auto alarm = std::move(alarms_.extract(alarms_.begin()).mapped());
    lock.unlock();
    alarm->task();
    alarm.reset();  // Waits for a `hasten` in progress, which needs the lock.
    lock.lock();
  }
}

}  // namespace despina::steps
