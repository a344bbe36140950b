#include "wire.h"

#include "failure.h"

namespace despina::onnx {
namespace {

enum class WireType { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

Failure malformed() {
  return {DESPINA_INVALID_ARGUMENT, "the file is not an ONNX model, or is cut short or damaged"};
}

}  // namespace

std::optional<WireReader::Field> WireReader::next() {
  if (done()) return std::nullopt;
  const std::uint64_t tag = varint();
  const std::uint64_t number = tag >> 3;
  switch (static_cast<WireType>(tag & 7)) {
    case WireType::varint:
      return Field{.number = number, .varint = varint()};
    case WireType::fixed64:
      return Field{.number = number, .bytes = take(8)};
    case WireType::sized:
      return Field{.number = number, .bytes = take(varint())};
    case WireType::fixed32:
      return Field{.number = number, .bytes = take(4)};
  }
  throw malformed();
}

std::uint64_t WireReader::varint() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take(1)[0]);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw malformed();
}

std::string_view WireReader::take(std::uint64_t size) {
  if (size > rest_.size()) throw malformed();
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

}  // namespace despina::onnx
