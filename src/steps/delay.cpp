#include "steps/delay.h"

#include <algorithm>

namespace despina::steps {

Delay::Delay(Requirements& requirements)
    : delay_ms_(requirements.number("execute_delay_ms", max_delay_ms)),
      multiplier_(requirements.number("instance_wise_delay_multiplier", 1000)),
      timer_(delay_ms_ > 0 ? std::make_unique<Timer>() : nullptr) {}

void Delay::respond(const engine::Batch& batch, std::size_t call, Response&& response) {
  if (is_instant()) return batch.sink->respond(call, std::move(response));

  const std::chrono::milliseconds delay(
      std::clamp<std::int64_t>(delay_ms_ * multiplier_ * batch.instance, delay_ms_, max_delay_ms));
  timer_->run_after(
      delay, batch.calls[call].callers.front(), [batch, call, response = std::move(response)] mutable {
        batch.sink->respond(call, batch.calls[call].is_cancelled() ? cancelled() : std::move(response));
      });
}

}  // namespace despina::steps
