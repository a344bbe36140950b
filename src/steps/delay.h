#pragma once

#include <memory>

#include "engine/engine.h"
#include "steps/requirements.h"
#include "steps/timer.h"

namespace despina::steps {

/// No config and no request makes a built-in backend wait for longer.
inline constexpr std::uint32_t max_delay_ms = 600'000;

/// Makes runs last as long as `execute_delay_ms` and `instance_wise_delay_multiplier` say.
/// A run that waits keeps its instance, but no core.
class Delay {
 public:
  explicit Delay(Requirements& requirements);

  bool is_instant() const { return timer_ == nullptr; }

  /// Gives a call its only response when the run's time is up, or fails it once it is cancelled.
  void respond(const engine::Batch& batch, std::size_t call, Response&& response);

 private:
  std::int64_t delay_ms_;
  std::int64_t multiplier_;
  std::unique_ptr<Timer> timer_;
};

/// The end of a call whose caller has given up.
inline Response cancelled() { return {.error = Error{Code::cancelled, "the request was cancelled"}}; }

}  // namespace despina::steps
