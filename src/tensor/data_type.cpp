#include "tensor/data_type.h"

#include <array>
#include <bit>
#include <cmath>

namespace despina {
namespace {

struct Description {
  std::string_view wire_name;
  std::string_view config_name;
  std::size_t element_size;
};

constexpr std::array<Description, 14> descriptions{{
    {"BOOL", "TYPE_BOOL", 1},
    {"UINT8", "TYPE_UINT8", 1},
    {"UINT16", "TYPE_UINT16", 2},
    {"UINT32", "TYPE_UINT32", 4},
    {"UINT64", "TYPE_UINT64", 8},
    {"INT8", "TYPE_INT8", 1},
    {"INT16", "TYPE_INT16", 2},
    {"INT32", "TYPE_INT32", 4},
    {"INT64", "TYPE_INT64", 8},
    {"FP16", "TYPE_FP16", 2},
    {"FP32", "TYPE_FP32", 4},
    {"FP64", "TYPE_FP64", 8},
    {"BYTES", "TYPE_STRING", 0},
    {"BF16", "TYPE_BF16", 2},
}};

const Description& describe(DataType type) { return descriptions[std::to_underlying(type) - 1]; }

std::uint16_t round_to_bf16(float number) {
  if (std::isnan(number)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(number);
  const std::uint32_t ties_to_even = (bits >> 16) & 1;
  return static_cast<std::uint16_t>((bits + 0x7FFF + ties_to_even) >> 16);
}

}  // namespace

std::optional<DataType> data_type_from_number(int number) {
  if (number < 1 || std::cmp_greater(number, descriptions.size())) return std::nullopt;
  return static_cast<DataType>(number);
}

std::optional<DataType> data_type_from_wire_name(std::string_view name) {
  for (std::size_t index = 0; index < descriptions.size(); ++index) {
    if (descriptions[index].wire_name == name) return static_cast<DataType>(index + 1);
  }
  return std::nullopt;
}

std::string_view wire_name(DataType type) { return describe(type).wire_name; }
std::string_view config_name(DataType type) { return describe(type).config_name; }
std::size_t element_size(DataType type) { return describe(type).element_size; }

Bf16::Bf16(float number) : bits(round_to_bf16(number)) {}
Bf16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace despina
