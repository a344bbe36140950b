#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

namespace despina {

/// Numbered as in `config.pbtxt` and the engine ABI.
enum class DataType : std::uint8_t {
  boolean = 1,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  fp16,
  fp32,
  fp64,
  bytes,
  bf16,
};

std::optional<DataType> data_type_from_number(int number);

/// The name that clients use, such as "FP32" or "BYTES".
std::string_view wire_name(DataType type);
std::optional<DataType> data_type_from_wire_name(std::string_view name);

/// The name that `config.pbtxt` uses, such as "TYPE_FP32" or "TYPE_STRING".
std::string_view config_name(DataType type);

/// Bytes per element; 0 for `bytes`, whose elements vary.
std::size_t element_size(DataType type);

/// The 16-bit floats have no arithmetic here; they convert to and from `float`.
struct Fp16 {
  _Float16 value;
  explicit Fp16(float number) : value(static_cast<_Float16>(number)) {}
  explicit operator float() const { return static_cast<float>(value); }
};

struct Bf16 {
  std::uint16_t bits;
  explicit Bf16(float number);
  explicit operator float() const;
};

/// Calls `visitor` with `std::type_identity<T>`, where T holds one element of `type`.
/// For `bytes`, T is `std::string_view`.
template <class Visitor>
decltype(auto) visit_element_type(DataType type, Visitor&& visitor) {
  switch (type) {
    case DataType::boolean:
      return visitor(std::type_identity<bool>{});
    case DataType::uint8:
      return visitor(std::type_identity<std::uint8_t>{});
    case DataType::uint16:
      return visitor(std::type_identity<std::uint16_t>{});
    case DataType::uint32:
      return visitor(std::type_identity<std::uint32_t>{});
    case DataType::uint64:
      return visitor(std::type_identity<std::uint64_t>{});
    case DataType::int8:
      return visitor(std::type_identity<std::int8_t>{});
    case DataType::int16:
      return visitor(std::type_identity<std::int16_t>{});
    case DataType::int32:
      return visitor(std::type_identity<std::int32_t>{});
    case DataType::int64:
      return visitor(std::type_identity<std::int64_t>{});
    case DataType::fp16:
      return visitor(std::type_identity<Fp16>{});
    case DataType::fp32:
      return visitor(std::type_identity<float>{});
    case DataType::fp64:
      return visitor(std::type_identity<double>{});
    case DataType::bytes:
      return visitor(std::type_identity<std::string_view>{});
    case DataType::bf16:
      return visitor(std::type_identity<Bf16>{});
  }
  std::unreachable();
}

template <class T>
concept HalfFloat = std::is_same_v<T, Fp16> || std::is_same_v<T, Bf16>;

/// The type in which to compute with an element of type T.
template <class T>
using Arithmetic = std::conditional_t<HalfFloat<T>, float, T>;

}  // namespace despina
