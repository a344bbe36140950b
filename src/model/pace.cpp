#include "model/pace.h"

#include <utility>

namespace despina::model {

std::size_t footprint_of(const Response& response) {
  std::size_t bytes = sizeof response;
  for (const Tensor& output : response.outputs) bytes += sizeof output + output.data.size();
  return bytes;
}

Pace::Pace(const Request& request)
    : max_responses_(request.max_unread_responses > 0 ? request.max_unread_responses : default_max_responses),
      on_cancel_(request.cancellation, ReaderLeft{this}) {}

void Pace::charge(Response& response) {
  const std::size_t bytes = footprint_of(response);
  response.unread = std::shared_ptr<void>(this, [self = shared_from_this(), bytes](void*) {
    std::unique_lock lock(self->mutex_);
    --self->unread_responses_;
    self->unread_bytes_ -= bytes;
    self->resume_if_room(std::move(lock));
  });
  const std::scoped_lock lock(mutex_);
  ++unread_responses_;
  unread_bytes_ += bytes;
}

bool Pace::has_room(std::move_only_function<void()> resume) {
  const std::scoped_lock lock(mutex_);
  if (!is_full()) return true;
  resume_ = std::move(resume);
  return false;
}

bool Pace::is_full() const {
  return !reader_left_ && (unread_responses_ >= max_responses_ || unread_bytes_ >= max_bytes);
}

void Pace::ReaderLeft::operator()() const {
  std::unique_lock lock(pace->mutex_);
  pace->reader_left_ = true;
  pace->resume_if_room(std::move(lock));
}

void Pace::resume_if_room(std::unique_lock<std::mutex> lock) {
  if (!resume_ || is_full()) return;
  auto resume = std::exchange(resume_, nullptr);
  lock.unlock();
  resume();  // This may be the end of the pace itself.
}

}  // namespace despina::model
