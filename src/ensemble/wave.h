#pragma once

#include <memory>

#include <boost/container/small_vector.hpp>

#include "model/model.h"

namespace despina::ensemble {

class Passage;

/// The requests that one thread moves on together, round by round. In each round a model gets all their calls
/// at once, so that these can share a run. Steps that answer at once bring on the next round, not a
/// recursion.
class Wave {
 public:
  explicit Wave(CallerThread thread) : thread_(thread) {}

  /// Requires: the caller has claimed `passage`.
  void add(std::shared_ptr<Passage> passage) { passages_.push_back(std::move(passage)); }

  /// For the end of this round.
  void post(model::Model& step, RequestPtr request);

  /// Returns when each passage has ended, or waits for another thread.
  void run();

 private:
  struct Outbox {
    model::Model* step;
    boost::container::small_vector<RequestPtr, 8> requests;
  };

  const CallerThread thread_;
  boost::container::small_vector<std::shared_ptr<Passage>, 8> passages_;
  boost::container::small_vector<Outbox, 2> outboxes_;
};

}  // namespace despina::ensemble
