#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "inference/request.h"

namespace despina::ensemble {

class Passage;

/// Lines up the requests of each sequence before each step that keeps sequences, since the steps before that
/// one may finish in any order. Safe to call from any thread.
class SequenceOrder {
  using Line = std::list<std::shared_ptr<Passage>>;
  using Lines = std::map<std::pair<std::size_t, SequenceId>, Line>;

 public:
  struct Place {
    Lines::iterator line;
    Line::iterator position;
    bool was_first = false;  ///< When it was taken. Any other place comes first through a `leave`.

    std::size_t node() const { return line->first.first; }
  };

  /// Takes the last place in the line before each of `nodes`.
  std::vector<Place> join(const std::shared_ptr<Passage>& passage, const SequenceId& id,
                          std::span<const std::size_t> nodes);

  /// Returns the passage that has become first in that line, if one has.
  std::shared_ptr<Passage> leave(const Place& place);

 private:
  std::mutex mutex_;
  Lines lines_;  // None is empty.
};

}  // namespace despina::ensemble
