#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "inference/dispatcher.h"
#include "scheduling/poll_window.h"
#include "telemetry/logger.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace despina::net {

/// One network thread. A pass is its handling of all the sockets that were ready at one moment.
///
/// Threads: `post` and `deliver` may be called from any thread; the rest only from the loop's own.
class Loop {
 public:
  using Task = std::move_only_function<void()>;

  /// Dropping it cancels its task.
  using Timer = std::shared_ptr<void>;

  Loop(Dispatcher& dispatcher, const telemetry::Logger& log);
  ~Loop();

  void post(Task task);

  /// Brings a response back to the loop. The response to a run on this very thread needs no hand-off.
  template <class Function>
  void deliver(Function&& task) {
    if (std::this_thread::get_id() != thread_.get_id() || !submitting_) {
      return post(std::forward<Function>(task));
    }
    ++delivered_here_;
    task();
  }

  /// Requests of one pass go to the dispatcher together, at its end, so that they can share a run.
  void submit(RequestPtr request);

  /// Runs `task` at the end of this pass, after its requests have been submitted.
  void after_pass(Task task);

  [[nodiscard]] Timer start_timer(Duration delay, Task task);

  /// Ends the thread. Tasks that have not run never will.
  void stop();

  boost::asio::io_context& context() { return *context_; }
  const telemetry::Logger& log() const { return log_; }

 private:
  void run();
  void schedule_end_of_pass();
  void end_pass();

  Dispatcher& dispatcher_;
  const telemetry::Logger& log_;
  std::unique_ptr<boost::asio::io_context> context_;
  std::vector<RequestPtr> gathered_;
  std::vector<Task> after_pass_;
  bool end_scheduled_ = false;
  bool submitting_ = false;
  std::size_t delivered_here_ = 0;  // In this pass.
  scheduling::PollWindow poll_window_;
  std::thread thread_;
};

}  // namespace despina::net
