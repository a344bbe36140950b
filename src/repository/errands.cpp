#include "repository/errands.h"

#include <utility>

namespace despina::repository {

Result<> Errands::start(Tasks::Task call, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return shutting_down();
  if (calls_ == max_calls || (calls_ > 0 && bytes_ + bytes > max_bytes_)) {
    return fail(Code::unavailable, "the repository has {} calls or {} bytes in hand already; try again later",
                max_calls, max_bytes_);
  }
  if (threads_ < max_threads_) {
    if (tasks_.start([this] { drain(); })) {
      return fail(Code::unavailable, "the system has no thread to spare; try again later");
    }
    ++threads_;
  }
  waiting_.emplace_back(std::move(call), bytes);
  ++calls_;
  bytes_ += bytes;
  return {};
}

void Errands::drain() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    auto [call, bytes] = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(call, {})();
    lock.lock();
    --calls_;
    bytes_ -= bytes;
  }
  --threads_;
}

void Errands::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  tasks_.wait();
}

}  // namespace despina::repository
