#pragma once

#include <condition_variable>
#include <stop_token>

#include "base/clock.h"

namespace despina {

/// `wait_until` for a `deadline` that may be `TimePoint::max()`, which some kernels take as already past.
template <class Lock, class Condition>
bool sleep_until(std::condition_variable_any& changed, Lock& lock, const std::stop_token& stop,
                 TimePoint deadline, const Condition& is_met) {
  if (deadline == TimePoint::max()) return changed.wait(lock, stop, is_met);
  return changed.wait_until(lock, stop, deadline, is_met);
}

}  // namespace despina
