#pragma once

#include <deque>

#include "repository/tasks.h"

namespace despina::repository {

/// Does calls that block, for clients whose threads must not. Safe to call from any thread.
class Errands {
 public:
  static constexpr std::size_t max_calls = 1024;

  /// Calls beyond `max_threads` wait their turn.
  Errands(std::size_t max_threads, std::size_t max_bytes)
      : max_threads_(max_threads), max_bytes_(max_bytes) {}

  /// Takes on `call`, unless this fails. `bytes` is what it holds meanwhile.
  Result<> start(Tasks::Task call, std::size_t bytes);

  /// Refuses further calls, and waits for those in hand.
  void close();

 private:
  struct Errand {
    Tasks::Task call;
    std::size_t bytes = 0;
  };

  void drain();

  const std::size_t max_threads_;
  const std::size_t max_bytes_;

  std::mutex mutex_;  // Guards all but `tasks_`.
  std::deque<Errand> waiting_;
  std::size_t threads_ = 0;
  std::size_t calls_ = 0;
  std::size_t bytes_ = 0;
  bool closed_ = false;

  Tasks tasks_;
};

}  // namespace despina::repository
