#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace despina::onnx {

/// Reads the fields of a protobuf message, which spares the plugin a second copy of protobuf.
/// Bytes that are not a message throw a `Failure`.
class WireReader {
 public:
  struct Field {
    std::uint64_t number = 0;
    std::optional<std::uint64_t> varint;
    std::string_view bytes;  ///< The value, if it is not a varint.
  };

  explicit WireReader(std::string_view message) : rest_(message) {}

  bool done() const { return rest_.empty(); }
  std::optional<Field> next();
  /// For the content of a packed field.
  std::uint64_t varint();

 private:
  std::string_view take(std::uint64_t size);

  std::string_view rest_;
};

}  // namespace despina::onnx
