#include "repository/tasks.h"

#include <system_error>
#include <utility>

namespace despina::repository {

Tasks::Task Tasks::start(Task task) {
  const auto shared = std::make_shared<Task>(std::move(task));
  const std::scoped_lock lock(mutex_);
  started_.remove_if([](const std::shared_future<void>& each) {
    return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    // A future would keep what the task holds, and hide what it throws.
    started_.emplace_back(
        std::async(std::launch::async, [shared] noexcept { std::exchange(*shared, {})(); }));
    return {};
  } catch (const std::system_error&) {
    return std::move(*shared);
  }
}

void Tasks::wait(std::optional<TimePoint> deadline) {
  std::unique_lock lock(mutex_);
  const auto started = started_;
  lock.unlock();
  for (const std::shared_future<void>& each : started) {
    if (deadline) {
      each.wait_until(*deadline);
    } else {
      each.wait();
    }
  }
}

}  // namespace despina::repository
