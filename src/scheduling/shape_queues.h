#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "scheduling/batch_policy.h"
#include "scheduling/queue_terms.h"
#include "tensor/shape.h"

namespace despina::scheduling {

/// Waiting requests, in one lane for each shape, so that an odd request closes nobody's batch.
/// Requests go by priority and then by arrival, and lanes take their turns by their first request.
///
/// `Item` has `rows` and `arrived`.
template <class Item>
class ShapeQueues {
 public:
  ShapeQueues() = default;
  ShapeQueues(const ShapeQueues&) = delete;
  ShapeQueues& operator=(const ShapeQueues&) = delete;

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::int64_t rows() const { return rows_; }
  std::size_t lane_count() const { return lanes_.size(); }

  /// Requires: not empty.
  const Item& front() const { return by_turn_.begin()->second->second.begin()->second.item; }

  /// Whether `take` may give a batch. Once it has chosen to wait, only time or an arrival changes that.
  bool is_due() const { return !empty() && held_until_ == TimePoint::max(); }

  /// When `advance` has something to do.
  TimePoint next_event() const {
    return expiries_.empty() ? held_until_ : std::min(held_until_, expiries_.begin()->first.first);
  }

  bool has_room(const QueueTerms& terms) const {
    const auto queued = terms.max_queued == 0 ? sizes_.end() : sizes_.find(terms.level);
    return queued == sizes_.end() || queued->second < terms.max_queued;
  }

  /// Whether some request waits at a worse level.
  bool outranks_any(const QueueTerms& terms) const {
    return !sizes_.empty() && terms.level < sizes_.rbegin()->first;
  }

  /// Items can share a run only if their `key`s are equal.
  void push(const Shape& key, Item item, const QueueTerms& terms = {}) {
    insert(key, {terms.level, false, next_ticket_++}, {std::move(item), terms});
  }

  /// Removes the batch that should run at `now`, if one should. `limits_for(items)` gives the
  /// `BatchLimits` for a lane's items, or nothing to leave all as it is.
  template <class LimitsFor>
  std::vector<Item> take(TimePoint now, const LimitsFor& limits_for) {
    TimePoint due = TimePoint::max();
    std::optional<std::pair<LaneRef, BatchLimits>> first_held;
    for (const auto [turn, lane] : by_turn_) {
      std::optional<BatchLimits> limits = limits_for(items_of(lane));
      if (!limits) return {};
      const Decision decision = decide(items_of(lane), *limits, now);
      if (const auto* wait = std::get_if<Wait>(&decision)) {
        due = std::min(due, wait->until);
        if (!first_held) first_held.emplace(lane, *limits);
      } else if (first_held && first_held->first->second.begin()->first.level < turn.level) {
        // Waiting for company must not cost an urgent request its turn.
        auto& [urgent, without_delay] = *first_held;
        without_delay.max_delay = {};
        return remove_first(urgent, std::get<Launch>(decide(items_of(urgent), without_delay, now)).requests);
      } else {
        return remove_first(lane, std::get<Launch>(decision).requests);
      }
    }
    held_until_ = due;
    return {};
  }

  /// Lets time pass, and removes the items whose time-out ends their wait.
  std::vector<Item> advance(TimePoint now) {
    if (held_until_ <= now) held_until_ = TimePoint::max();
    std::vector<Item> expired;
    while (!expiries_.empty() && expiries_.begin()->first.first <= now) {
      const auto [lane, place] = expiries_.begin()->second;
      const Shape key = lane->first;
      Turn turn = place->first;
      Entry entry = remove(lane, place);
      if (entry.terms.stays_when_expired) {
        turn.late = true;
        entry.terms.expires = TimePoint::max();
        insert(key, turn, std::move(entry));
      } else {
        expired.push_back(std::move(entry.item));
      }
    }
    return expired;
  }

  /// Looks at every item.
  template <class Predicate>
  std::vector<Item> remove_if(const Predicate& is_unwanted) {
    std::vector<Place> places;
    for (auto lane = lanes_.begin(); lane != lanes_.end(); ++lane) {
      for (auto place = lane->second.begin(); place != lane->second.end(); ++place) {
        if (is_unwanted(place->second.item)) places.emplace_back(lane, place);
      }
    }
    std::vector<Item> removed;
    for (const auto& [lane, place] : places) removed.push_back(remove(lane, place).item);
    return removed;
  }

 private:
  struct Turn {
    std::uint64_t level;
    bool late;
    std::uint64_t ticket;
    auto operator<=>(const Turn&) const = default;
  };

  struct Entry {
    Item item;
    QueueTerms terms;
  };

  using Lane = std::map<Turn, Entry>;
  using Lanes = std::map<Shape, Lane>;
  using LaneRef = Lanes::iterator;
  using Place = std::pair<LaneRef, typename Lane::iterator>;

  static auto items_of(LaneRef lane) {
    return std::as_const(lane->second) | std::views::values | std::views::transform(&Entry::item);
  }

  /// Most models have neither levels nor limits, and need not pay for counting.
  static bool is_counted(const QueueTerms& terms) { return terms.level != 0 || terms.max_queued != 0; }

  void insert(const Shape& key, Turn turn, Entry entry) {
    ++size_;
    rows_ += entry.item.rows;
    held_until_ = TimePoint::max();
    if (is_counted(entry.terms)) ++sizes_[turn.level];

    const LaneRef lane = lane_for(key);
    Lane& entries = lane->second;
    if (entries.empty() || turn < entries.begin()->first) {
      if (!entries.empty()) by_turn_.erase(entries.begin()->first);
      by_turn_.emplace(turn, lane);
    }
    const auto place = entries.emplace_hint(entries.end(), turn, std::move(entry));
    if (const TimePoint expires = place->second.terms.expires; expires != TimePoint::max()) {
      expiries_.emplace_hint(expiries_.end(), std::pair(expires, turn.ticket), Place(lane, place));
    }
  }

  LaneRef lane_for(const Shape& key) {
    if (const auto lane = lanes_.find(key); lane != lanes_.end()) return lane;
    if (spare_.empty()) return lanes_.try_emplace(key).first;
    spare_.key() = key;
    return lanes_.insert(std::move(spare_)).position;
  }

  std::vector<Item> remove_first(LaneRef lane, std::size_t count) {
    std::vector<Item> batch;
    batch.reserve(count);
    change(lane, [&](Lane& entries) {
      while (batch.size() < count) batch.push_back(extract(entries, entries.begin()).item);
    });
    return batch;
  }

  Entry remove(LaneRef lane, Lane::iterator place) {
    std::optional<Entry> entry;
    change(lane, [&](Lane& entries) { entry = extract(entries, place); });
    return *std::move(entry);
  }

  /// Keeps the lane's turn true across `remove_some`.
  template <class Change>
  void change(LaneRef lane, const Change& remove_some) {
    Lane& entries = lane->second;
    auto turn = by_turn_.extract(entries.begin()->first);
    remove_some(entries);
    held_until_ = TimePoint::max();
    if (entries.empty()) {
      spare_ = lanes_.extract(lane);
    } else {
      turn.key() = entries.begin()->first;
      by_turn_.insert(std::move(turn));
    }
  }

  Entry extract(Lane& entries, Lane::iterator place) {
    const auto& [turn, entry] = *place;
    --size_;
    rows_ -= entry.item.rows;
    if (is_counted(entry.terms) && --sizes_[turn.level] == 0) sizes_.erase(turn.level);
    if (entry.terms.expires != TimePoint::max()) expiries_.erase({entry.terms.expires, turn.ticket});
    return std::move(entries.extract(place).mapped());
  }

  Lanes lanes_;                      // None is empty.
  std::map<Turn, LaneRef> by_turn_;  // Keyed by each lane's first entry.
  Lanes::node_type spare_;           // A server that keeps up empties its only lane on every run.
  std::map<std::pair<TimePoint, std::uint64_t>, Place> expiries_;
  std::map<std::uint64_t, std::size_t> sizes_;  // By level.
  TimePoint held_until_ = TimePoint::max();
  std::uint64_t next_ticket_ = 0;
  std::size_t size_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace despina::scheduling
