#include "http/float_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace despina::http {
namespace {

constexpr int significant_digits = 17;  // Enough to name any double.
constexpr int least_power = -6;         // Of ten, for the numbers that `write_plain` takes.
constexpr float least_plain = 0x1p-19F;
constexpr float beyond_plain = 0x1p22F;

template <class T, std::size_t Count>
constexpr std::array<T, Count> powers(T first, T base) {
  std::array<T, Count> table{first};
  for (std::size_t index = 1; index < Count; ++index) table[index] = table[index - 1] * base;
  return table;
}

constexpr auto powers_of_five = powers<std::uint64_t, significant_digits - least_power>(1, 5);
constexpr std::array powers_of_ten{1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1e0,
                                   1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7};

/// The eight digits of `number`, one to a byte, the first in the lowest: each step halves every group.
std::uint64_t eight_digits(std::uint64_t number) {
  const std::uint64_t fours = number / 10'000 | number % 10'000 << 32;
  const std::uint64_t hundreds = (fours * 10'486 >> 20) & 0x0000'007F'0000'007F;
  const std::uint64_t pairs = hundreds | (fours - hundreds * 100) << 16;
  const std::uint64_t tens = (pairs * 103 >> 10) & 0x000F'000F'000F'000F;
  return tens | (pairs - tens * 10) << 8;
}

/// A float's 24 bits times a power of ten fit in 128, so its digits come from one exact product. The search
/// for the shortest digits, which `std::to_chars` makes, takes several times as long.
char* write_plain(char* out, float magnitude) {
  const auto bits = std::bit_cast<std::uint32_t>(magnitude);
  const int power_of_two = static_cast<int>(bits >> 23) - 127;
  const std::uint32_t significand = (bits & 0x7F'FFFF) | 0x80'0000;
  int power_of_ten = power_of_two * 1233 >> 12;  // Times log10(2), rounded down: right, or one too low.
  power_of_ten += magnitude >= powers_of_ten[power_of_ten + 1 - least_power] ? 1 : 0;

  const int decimals = significant_digits - 1 - power_of_ten;
  constexpr int headroom = 16;  // Keeps the shift positive.
  const int shift = headroom + 23 - power_of_two - decimals;
  const auto product =
      static_cast<unsigned __int128>(std::uint64_t{significand} << headroom) * powers_of_five[decimals];
  const std::uint64_t scaled = (static_cast<std::uint64_t>(product >> (shift - 1)) + 1) >> 1;

  constexpr std::uint64_t group = 100'000'000;
  const std::uint64_t middle = eight_digits(scaled / group % group);
  const std::uint64_t last = eight_digits(scaled % group);
  constexpr std::uint64_t zeros = 0x3030'3030'3030'3030;
  const std::array<std::uint64_t, 6> text{scaled / group / group << 56 | zeros, middle | zeros, last | zeros};
  const char* fraction = reinterpret_cast<const char*>(&text[3]) - decimals;
  const int whole_digits = std::max(power_of_ten, 0) + 1;
  const int trailing_zeros = (last == 0 ? 64 + std::countl_zero(middle) : std::countl_zero(last)) / 8;

  // Copies of a fixed size, which need no loop. What they take along past the number is left unused.
  std::memcpy(out, fraction - whole_digits, 8);
  out += whole_digits;
  *out++ = '.';
  std::memcpy(out, fraction, 24);
  return out + std::max(decimals - trailing_zeros, 1);
}

}  // namespace

char* write_float(char* out, double number) {
  const auto put = [](char* at, std::string_view text) { return std::ranges::copy(text, at).out; };
  if (std::isnan(number)) return put(out, "NaN");
  if (std::isinf(number)) return put(out, number > 0 ? "Infinity" : "-Infinity");
  char* end = std::to_chars(out, out + float_text_room, number).ptr;
  return std::all_of(out, end, [](char c) { return c != '.' && c != 'e'; }) ? put(end, ".0") : end;
}

char* write_float(char* out, float number) {
  const float magnitude = std::abs(number);
  if (!(magnitude >= least_plain && magnitude < beyond_plain)) return write_float(out, double{number});
  *out = '-';
  return write_plain(out + (std::signbit(number) ? 1 : 0), magnitude);
}

}  // namespace despina::http
