#include "net/send_queue.h"

#include <algorithm>
#include <utility>

namespace despina::net {
namespace {

constexpr std::size_t worth_sharing = 4096;

}  // namespace

void SendQueue::append(std::string_view bytes) {
  tail_.append(bytes);
  size_ += bytes.size();
}

void SendQueue::append(Buffer bytes) {
  if (bytes.size() < worth_sharing) return append(bytes.view());
  seal_tail();
  size_ += bytes.size();
  buffers_.push_back(std::move(bytes));
}

void SendQueue::append(std::string&& bytes) {
  if (bytes.size() < worth_sharing) return append(std::string_view(bytes));
  append(Buffer::from_string(std::move(bytes)));
}

void SendQueue::seal_tail() {
  if (!tail_.empty()) buffers_.push_back(Buffer::from_string(std::exchange(tail_, {})));
}

std::span<std::string_view> SendQueue::peek(std::span<std::string_view> pieces) const {
  std::size_t count = 0;
  for (; count < pieces.size() && first_ + count < buffers_.size(); ++count) {
    pieces[count] = buffers_[first_ + count].view();
  }
  if (count < pieces.size() && !tail_.empty()) pieces[count++] = tail_;
  return pieces.first(count);
}

void SendQueue::take(std::size_t count, SendQueue* destination) {
  const std::size_t before_tail = size_ - tail_.size();
  if (count > before_tail && count < size_) seal_tail();
  size_ -= count;

  while (count > 0 && first_ < buffers_.size()) {
    Buffer& front = buffers_[first_];
    const std::size_t part = std::min(count, front.size());
    if (destination != nullptr) destination->append(front.slice(0, part));
    front = part < front.size() ? front.slice(part, front.size() - part) : Buffer();
    if (front.empty()) ++first_;
    count -= part;
  }
  if (count > 0) {
    if (destination != nullptr) destination->append(std::string_view(tail_));
    tail_.clear();
  }
  if (2 * first_ >= buffers_.size()) {
    buffers_.erase(buffers_.begin(),
                   buffers_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
  }
}

}  // namespace despina::net
