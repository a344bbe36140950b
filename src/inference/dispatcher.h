#pragma once

#include <span>

#include "inference/request.h"

namespace despina {

/// Whether runs of a few microseconds may happen inside `submit`, which saves them two thread hand-offs.
enum class CallerThread : bool { keep, lend };

/// Takes requests to their models. Safe to call from any thread.
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  /// Takes over every request. Each outcome, a refusal too, reaches the request's `on_response`,
  /// possibly before this returns. Requests that come in one call can share a run.
  virtual void submit(std::span<RequestPtr> requests, CallerThread thread) = 0;
};

}  // namespace despina
