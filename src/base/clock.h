#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace despina {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

/// Users write 2^64-1 for "no limit". This stops at ten years, which can be added to the present time.
inline Duration from_microseconds(std::uint64_t count) {
  constexpr std::chrono::microseconds longest = std::chrono::years(10);
  return std::chrono::microseconds(std::min<std::uint64_t>(count, longest.count()));
}

/// CPU time used by the calling thread. Unlike `Clock`, it stands still while the thread is preempted.
inline Duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace despina
