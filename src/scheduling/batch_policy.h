#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <variant>

#include "base/clock.h"

namespace despina::scheduling {

struct BatchLimits {
  std::int64_t max_rows = 0;            ///< The first request runs even if it has more.
  std::span<const int> preferred_rows;  ///< Ascending.
  Duration max_delay{};
};

struct Launch {
  std::size_t requests;
  bool operator==(const Launch&) const = default;
};

struct Wait {
  TimePoint until;
  bool operator==(const Wait&) const = default;
};

using Decision = std::variant<Launch, Wait>;

/// Decides what a free instance does at `now`: run the first requests, or wait for more.
/// Requires: `queue` is not empty; its items have `rows` and `arrived`.
template <std::ranges::forward_range Queue>
Decision decide(const Queue& queue, const BatchLimits& limits, TimePoint now) {
  const std::int64_t goal = limits.preferred_rows.empty() ? limits.max_rows : limits.preferred_rows.back();
  std::size_t fitting = 0;
  std::size_t preferred = 0;  // The longest row of requests that makes a preferred size, or comes closest.
  std::int64_t rows = 0;
  bool can_grow = true;
  TimePoint oldest = TimePoint::max();
  for (const auto& request : queue) {
    const std::int64_t size = std::max<std::int64_t>(request.rows, 1);  // Even an empty one takes a place.
    // Skipping a request that does not fit could starve the large ones.
    if (fitting > 0 && rows + size > limits.max_rows) {
      can_grow = false;
      break;
    }
    if (preferred == 0 && rows + size > goal) preferred = fitting;
    rows += size;
    ++fitting;
    oldest = std::min(oldest, request.arrived);
    if (std::ranges::binary_search(limits.preferred_rows, rows)) preferred = fitting;
  }

  const TimePoint due = oldest + limits.max_delay;
  const bool overdue = limits.max_delay > Duration::zero() && now >= due;
  if (preferred > 0 && !overdue) return Launch{preferred};
  if (can_grow && rows < goal && limits.max_delay > Duration::zero() && !overdue) return Wait{due};
  return Launch{fitting};
}

}  // namespace despina::scheduling
