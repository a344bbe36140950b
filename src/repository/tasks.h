#pragma once

#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "base/result.h"

namespace despina::repository {

/// Rare work that may wait for long, each piece on a thread of its own. Safe to call from any thread.
class Tasks {
 public:
  using Task = std::move_only_function<void()>;

  /// If the system has no thread to give, this gives `task` back.
  [[nodiscard]] Task start(Task task);

  /// Until every task that was started has ended, or until `deadline`.
  void wait(std::optional<TimePoint> deadline = {});

 private:
  std::mutex mutex_;
  std::list<std::shared_future<void>> started_;  // Guarded by `mutex_`.
};

inline std::unexpected<Error> shutting_down() {
  return fail(Code::unavailable, "the server is shutting down");
}

}  // namespace despina::repository
