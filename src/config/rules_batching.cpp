#include <string>

#include "config/rules.h"

namespace despina::config {
namespace {

void check_priorities(const Review& review, const pb::ModelDynamicBatching& batching, const Place& place) {
  const std::uint64_t levels = batching.priority_levels();
  if (levels == 0) return;
  const auto check_level = [&](const Place& where, std::string_view what, std::uint64_t level) {
    if (level >= 1 && level <= levels) return;
    review.problems.add(where, "{} is {} while priority_levels is {}; make it 1 to {}", what, level, levels,
                        levels);
  };
  check_level(place / "default_priority_level", "default_priority_level", batching.default_priority_level());
  for (const auto& [level, policy] : batching.priority_queue_policy()) {
    check_level((place / "priority_queue_policy")[std::to_string(level)], "a key of priority_queue_policy",
                level);
  }
}

void check_ordering(const Review& review, const pb::ModelDynamicBatching& batching, const Place& place) {
  if (!batching.preserve_ordering()) return;
  if (batching.priority_levels() > 1) {
    review.problems.add(
        place,
        "preserve_ordering conflicts with {} priority_levels, which reorder requests; remove one of them",
        batching.priority_levels());
  }
  const auto reorders = [](const pb::ModelQueuePolicy& policy) {
    return policy.timeout_action() == pb::ModelQueuePolicy::DELAY &&
           policy.default_timeout_microseconds() != 0;
  };
  if (reorders(batching.default_queue_policy()) ||
      std::ranges::any_of(batching.priority_queue_policy(),
                          [&](const auto& entry) { return reorders(entry.second); })) {
    review.problems.add(place,
                        "preserve_ordering conflicts with a timeout whose action is DELAY, which reorders "
                        "requests; use REJECT, or remove one of them");
  }
}

}  // namespace

void check_preferred_sizes(const Review& review, const Place& batcher,
                           const google::protobuf::RepeatedField<int>& sizes) {
  const Place place = batcher / "preferred_batch_size";
  const int largest = review.config.max_batch_size();
  for (const int size : sizes) {
    if (size < 1) {
      review.problems.add(place, "preferred_batch_size {} is not positive; remove it", size);
    } else if (review.knows_batch_size() && size > largest) {
      review.problems.add(
          place,
          "preferred_batch_size {} is above max_batch_size {}; remove it, or raise max_batch_size to {}",
          size, largest, size);
    }
  }
}

void check_dynamic_batching(const Review& review) {
  const pb::ModelDynamicBatching& batching = review.config.dynamic_batching();
  const Place place("dynamic_batching");
  check_preferred_sizes(review, place, batching.preferred_batch_size());
  check_priorities(review, batching, place);
  check_ordering(review, batching, place / "preserve_ordering");
}

}  // namespace despina::config
