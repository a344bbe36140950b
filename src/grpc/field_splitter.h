#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "tensor/buffer.h"

namespace despina::grpc {

/// A protobuf message, with the values of one repeated `bytes` field lifted out of it.
struct Message {
  std::string fields;
  std::vector<Buffer> lifted;
};

/// Splits a message into a `Message` while its bytes arrive. Each lifted value goes straight to an aligned
/// buffer of its own, so that a raw tensor is copied once between the socket and the engine.
class FieldSplitter {
 public:
  /// `lifted_field` is a field's number, or 0 to lift nothing.
  FieldSplitter(int lifted_field, std::size_t message_size)
      : lifted_field_(lifted_field), unread_(message_size) {}

  /// Requires: `bytes` does not reach past the message's end.
  Result<> feed(std::string_view bytes);

  /// The bytes so far that were not lifted.
  std::size_t kept_size() const { return message_.fields.size(); }

  /// Requires: the whole message has been fed.
  Result<Message> finish() &&;

 private:
  enum class Expecting { tag, number, length, payload };

  Result<> take_varint_byte(char byte);
  Result<> start_field(std::uint64_t tag);
  Result<> start_payload(std::uint64_t size);
  void take_payload(std::string_view bytes);

  int lifted_field_;
  std::size_t unread_;
  Message message_;
  Expecting expecting_ = Expecting::tag;
  std::uint64_t varint_ = 0;
  int varint_bits_ = 0;
  std::size_t field_count_ = 0;
  std::size_t field_start_ = 0;
  std::size_t payload_left_ = 0;
  bool lifting_ = false;
  MutableBuffer value_;
};

}  // namespace despina::grpc
