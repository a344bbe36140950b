#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/buffer.h"

namespace despina::net {

/// Bytes on their way out. Small pieces are gathered by copying, and large buffers are only referred to.
class SendQueue {
 public:
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void append(std::string_view bytes);
  void append(Buffer bytes);
  void append(std::string&& bytes);

  /// Fills `pieces` from the front, as far as they reach. They are valid until the queue changes.
  std::span<std::string_view> peek(std::span<std::string_view> pieces) const;

  /// Removes the first `count` bytes, and appends them to `destination` if there is one.
  void take(std::size_t count, SendQueue* destination = nullptr);

 private:
  void seal_tail();

  std::vector<Buffer> buffers_;
  std::size_t first_ = 0;  // The buffers before it are spent.
  std::string tail_;       // Follows the buffers.
  std::size_t size_ = 0;
};

}  // namespace despina::net
