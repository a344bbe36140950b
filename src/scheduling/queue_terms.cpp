#include "scheduling/queue_terms.h"

namespace despina::scheduling {

QueueTerms terms_for(const config::DynamicBatching& batching, std::uint64_t priority, Duration timeout,
                     TimePoint now) {
  std::uint64_t level = 0;
  const config::QueuePolicy* policy = &batching.default_policy;
  if (batching.priority_levels > 0) {
    level = priority == 0 || priority > batching.priority_levels ? batching.default_priority : priority;
    const auto own = batching.policy_by_priority.find(level);
    if (own != batching.policy_by_priority.end()) policy = &own->second;
  }

  // A request may only shorten its wait, and with no default there is none to shorten.
  Duration wait = policy->timeout;
  if (policy->allows_shorter_timeout && timeout > Duration::zero()) wait = std::min(wait, timeout);
  return {.level = level,
          .max_queued = policy->max_size,
          .expires = wait > Duration::zero() ? now + wait : TimePoint::max(),
          .stays_when_expired = policy->on_timeout == config::QueuePolicy::OnTimeout::delay};
}

}  // namespace despina::scheduling
