#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iterator>
#include <map>
#include <optional>
#include <vector>

#include "scheduling/batch_policy.h"
#include "tensor/shape.h"

namespace despina::scheduling {

/// A model's waiting requests, in one lane for each shape, so that an odd request closes nobody's batch.
/// Lanes take their turns by the age of their oldest request.
///
/// `Item` has `rows`, `arrived`, and a `ticket` that the queue sets.
template <class Item>
class ShapeQueues {
 public:
  using Lane = std::deque<Item>;

  struct Next {
    std::vector<Item> batch;
    std::optional<TimePoint> retry_at;  ///< With no batch: when one falls due, if no request comes first.
  };

  std::size_t size() const { return size_; }
  std::int64_t rows() const { return rows_; }
  std::size_t lane_count() const { return lanes_.size(); }
  bool empty() const { return size_ == 0; }

  /// Requires: not empty.
  const Item& oldest() const { return by_age_.begin()->second->second.front(); }

  /// Items can share a run only if their `key`s are equal.
  void push(const Shape& key, Item item) {
    item.ticket = next_ticket_++;
    auto lane = lanes_.find(key);
    if (lane == lanes_.end()) {
      lane = open_lane(key);
      by_age_.emplace_hint(by_age_.end(), item.ticket, lane);
    }
    rows_ += item.rows;
    lane->second.push_back(std::move(item));
    ++size_;
  }

  /// Removes the batch that should run at `now`. `limits_for(lane)` gives a lane's `BatchLimits`.
  template <class LimitsFor>
  Next take(TimePoint now, const LimitsFor& limits_for) {
    std::optional<TimePoint> retry_at;
    for (auto entry = by_age_.begin(); entry != by_age_.end(); ++entry) {
      const Lane& lane = entry->second->second;
      const Decision decision = decide(lane, limits_for(lane), now);
      if (const auto* launch = std::get_if<Launch>(&decision)) {
        return {.batch = remove(entry, launch->requests)};
      }
      retry_at = std::min(std::get<Wait>(decision).until, retry_at.value_or(TimePoint::max()));
    }
    return {.retry_at = retry_at};
  }

 private:
  using Lanes = std::map<Shape, Lane>;
  using LanesByAge = std::map<std::uint64_t, typename Lanes::iterator>;

  Lanes::iterator open_lane(const Shape& key) {
    if (spare_.empty()) return lanes_.try_emplace(key).first;
    spare_.key() = key;
    return lanes_.insert(std::move(spare_)).position;
  }

  std::vector<Item> remove(LanesByAge::iterator entry, std::size_t count) {
    const auto lane = entry->second;
    Lane& items = lane->second;
    const auto end = items.begin() + static_cast<std::ptrdiff_t>(count);
    std::vector<Item> batch(std::move_iterator(items.begin()), std::move_iterator(end));
    items.erase(items.begin(), end);
    size_ -= count;
    for (const Item& item : batch) rows_ -= item.rows;

    auto place = by_age_.extract(entry);
    if (items.empty()) {
      spare_ = lanes_.extract(lane);
    } else {
      place.key() = items.front().ticket;
      by_age_.insert(std::move(place));
    }
    return batch;
  }

  Lanes lanes_;             // None is empty.
  LanesByAge by_age_;       // Keyed by the ticket of each lane's first item.
  Lanes::node_type spare_;  // A server that keeps up empties its only lane on every run.
  std::uint64_t next_ticket_ = 0;
  std::size_t size_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace despina::scheduling
