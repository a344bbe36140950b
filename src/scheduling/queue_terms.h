#pragma once

#include <cstddef>
#include <cstdint>

#include "base/clock.h"
#include "config/model_config.h"

namespace despina::scheduling {

/// The terms on which one request waits.
struct QueueTerms {
  std::uint64_t level = 0;     ///< Lower goes first. 0 for a model with no priorities.
  std::size_t max_queued = 0;  ///< At that level; 0 for no limit.
  TimePoint expires = TimePoint::max();
  bool stays_when_expired = false;  ///< It then goes behind the unexpired ones of its level.
};

/// For a request that arrives at `now` and asks for this `priority` and `timeout`, each 0 if it does not.
QueueTerms terms_for(const config::DynamicBatching& batching, std::uint64_t priority, Duration timeout,
                     TimePoint now);

}  // namespace despina::scheduling
