#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "inference/request.h"

namespace despina::scheduling {

/// Gives each sequence a slot from its start to its end, and lets its steps begin one at a time, in order.
/// The lowest free slot is taken first; with none free, sequences wait first in, first out.
///
/// An id that starts again after its end stays one line of steps, so that no two of its steps ever overlap.
/// `Memory` is what a sequence keeps from step to step.
template <class Step, class Memory>
class SequenceSlots {
 public:
  struct Begun {
    std::size_t slot;
    Step step;
  };

  SequenceSlots(std::size_t slots, Duration max_idle) : slot_count_(slots), max_idle_(max_idle) {}
  SequenceSlots(const SequenceSlots&) = delete;
  SequenceSlots& operator=(const SequenceSlots&) = delete;

  bool empty() const { return by_id_.empty(); }

  /// Whether a step with no start flag may follow.
  bool is_open(const SequenceId& id) const {
    const auto found = by_id_.find(id);
    return found != by_id_.end() && found->second->open;
  }

  /// If the sequence still has no slot at `patience`, all its steps expire.
  /// Requires: the step starts a sequence, or `is_open`.
  void add(const SequencePosition& position, Step step, TimePoint patience) {
    const auto [entry, is_new] = by_id_.try_emplace(position.id);
    if (is_new) entry->second = backlog_.insert(backlog_.end(), {.id = position.id});
    const Ref sequence = entry->second;
    sequence->open = !position.end;
    sequence->waiting.push_back({std::move(step), position.start, position.end, patience});
    if (!sequence->slot) {
      limit_wait(sequence, patience);
      fill_slots();
    } else if (!sequence->stepping) {
      stepping_.splice(stepping_.end(), idle_, sequence);
      begin_step(sequence);
    }
  }

  /// Calls `take(Begun)` for each step whose turn has come. Follow each with `end_step` or `break_off`.
  template <class Take>
  void take_begun(const Take& take) {
    for (Begun& begun : begun_) take(std::move(begun));
    begun_.clear();
  }

  /// Requires: a step has begun in `slot`.
  Memory& memory(std::size_t slot) { return by_slot_[slot]->memory; }

  void end_step(std::size_t slot, TimePoint now) {
    const Ref sequence = by_slot_[slot];
    sequence->stepping = false;
    if (sequence->ending || (sequence->waiting.empty() && !sequence->open)) {
      return vacate(stepping_, sequence);
    }
    if (!sequence->waiting.empty()) return begin_step(sequence);
    // Counted from here and not from the step's arrival, or a slow model would end its own sequences.
    sequence->idle_since = now;
    idle_.splice(idle_.end(), stepping_, sequence);
  }

  /// Ends the sequence with the step in `slot`, and removes the steps that would have built on that one.
  std::vector<Step> break_off(std::size_t slot) {
    const Ref sequence = by_slot_[slot];
    std::vector<Step> removed;
    remove_until_start(sequence, removed);
    sequence->stepping = false;
    vacate(stepping_, sequence);
    return removed;
  }

  /// As `break_off`, for each sequence with no slot whose first step is unwanted. That step is removed too.
  template <class Predicate>
  std::vector<Step> break_off_waiting(const Predicate& is_unwanted) {
    std::vector<Step> removed;
    for (auto next = backlog_.begin(); next != backlog_.end();) {
      const auto sequence = next++;
      auto& waiting = sequence->waiting;
      if (!is_unwanted(waiting.front().step)) continue;
      waiting.front().start = false;
      remove_until_start(sequence, removed);
      renew_limit(sequence);
      if (waiting.empty()) forget(backlog_, sequence);
    }
    return removed;
  }

  /// No further step of this sequence will come. Those that have come still run.
  void close(const SequenceId& id) {
    const auto found = by_id_.find(id);
    if (found == by_id_.end()) return;
    const Ref sequence = found->second;
    sequence->open = false;
    if (sequence->slot && !sequence->stepping) vacate(idle_, sequence);
  }

  void close_all() {
    for (const auto& [id, sequence] : by_id_) sequence->open = false;
    while (!idle_.empty()) vacate(idle_, idle_.begin());
  }

  /// When `advance` has something to do.
  TimePoint next_event() const {
    return std::min(idle_.empty() ? TimePoint::max() : idle_.front().idle_since + max_idle_,
                    impatient_.empty() ? TimePoint::max() : impatient_.begin()->first);
  }

  /// Lets time pass: ends the sequences that have idled out, and removes the steps that waited too long.
  std::vector<Step> advance(TimePoint now) {
    std::vector<Step> expired;
    while (!impatient_.empty() && impatient_.begin()->first <= now) {
      const Ref sequence = impatient_.extract(impatient_.begin()).mapped();
      for (Waiting& waiting : sequence->waiting) expired.push_back(std::move(waiting.step));
      forget(backlog_, sequence);
    }
    while (!idle_.empty() && idle_.front().idle_since + max_idle_ <= now) vacate(idle_, idle_.begin());
    return expired;
  }

 private:
  struct Waiting {
    Step step;
    bool start;
    bool end;
    TimePoint patience;
  };

  struct Sequence;
  using Sequences = std::list<Sequence>;
  using Ref = Sequences::iterator;
  using ByPatience = std::multimap<TimePoint, Ref>;

  struct Sequence {
    SequenceId id;
    std::list<Waiting> waiting;
    std::optional<std::size_t> slot;
    std::optional<typename ByPatience::iterator> patience;
    TimePoint idle_since;
    bool open = true;
    bool stepping = false;
    bool ending = false;  ///< The step in hand is its last.
    Memory memory{};
  };

  void limit_wait(Ref sequence, TimePoint patience) {
    if (patience >= (sequence->patience ? (*sequence->patience)->first : TimePoint::max())) return;
    lift_limit(sequence);
    sequence->patience = impatient_.emplace(patience, sequence);
  }

  void lift_limit(Ref sequence) {
    if (const auto entry = std::exchange(sequence->patience, std::nullopt)) impatient_.erase(*entry);
  }

  void renew_limit(Ref sequence) {
    lift_limit(sequence);
    for (const Waiting& waiting : sequence->waiting) limit_wait(sequence, waiting.patience);
  }

  static void remove_until_start(Ref sequence, std::vector<Step>& removed) {
    for (auto& waiting = sequence->waiting; !waiting.empty() && !waiting.front().start; waiting.pop_front()) {
      removed.push_back(std::move(waiting.front().step));
    }
  }

  void fill_slots() {
    while (!backlog_.empty() && (!vacant_.empty() || by_slot_.size() < slot_count_)) {
      const auto sequence = backlog_.begin();
      if (vacant_.empty()) {
        vacant_.push(by_slot_.size());
        by_slot_.emplace_back();
      }
      by_slot_[sequence->slot.emplace(vacant_.top())] = sequence;
      vacant_.pop();
      lift_limit(sequence);
      stepping_.splice(stepping_.end(), backlog_, sequence);
      begin_step(sequence);
    }
  }

  void begin_step(Ref sequence) {
    Waiting& next = sequence->waiting.front();
    sequence->stepping = true;
    sequence->ending = next.end;
    begun_.push_back({*sequence->slot, std::move(next.step)});
    sequence->waiting.pop_front();
  }

  void vacate(Sequences& from, Ref sequence) {
    vacant_.push(*std::exchange(sequence->slot, std::nullopt));
    if (sequence->waiting.empty()) {
      forget(from, sequence);
    } else {
      sequence->memory = {};
      renew_limit(sequence);
      backlog_.splice(backlog_.end(), from, sequence);
    }
    fill_slots();
  }

  void forget(Sequences& from, Ref sequence) {
    by_id_.erase(sequence->id);
    from.erase(sequence);
  }

  const std::size_t slot_count_;
  const Duration max_idle_;

  // Each sequence is in one of these three.
  Sequences backlog_;
  Sequences stepping_;
  Sequences idle_;  // The longest idle first.

  std::unordered_map<SequenceId, Ref> by_id_;
  std::vector<Ref> by_slot_;  // As far as slots have ever been needed.
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> vacant_;
  ByPatience impatient_;
  std::vector<Begun> begun_;
};

}  // namespace despina::scheduling
