#include "http/float_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <string_view>

namespace despina::http {
namespace {

constexpr int significant_digits = 17;  // Enough to name any double.
constexpr int least_power = -6;         // Of ten, for the numbers that `is_plain` admits.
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

/// The digits of each number below 10,000, one to a byte, the first in the lowest.
constexpr auto four_digits = [] {
  std::array<std::uint32_t, 10'000> table{};
  for (std::uint32_t n = 0; n < table.size(); ++n) {
    table[n] = n / 1000 | n / 100 % 10 << 8 | n / 10 % 10 << 16 | n % 10 << 24;
  }
  return table;
}();

std::uint64_t eight_digits(std::uint32_t number) {
  return four_digits[number / 10'000] | std::uint64_t{four_digits[number % 10'000]} << 32;
}

/// The 17 digits of a float, as `eight_digits` gives them.
struct Decimal {
  std::uint64_t first;
  std::uint64_t middle;
  std::uint64_t last;
  int power_of_ten;
  int fraction_digits;  ///< Without trailing zeros, but at least one.
};

bool is_plain(float number) { return std::abs(number) >= least_plain && std::abs(number) < beyond_plain; }

/// A float's 24 bits times a power of ten fit in 128, so its digits come from one exact product. The search
/// for the shortest digits, which `std::to_chars` makes, takes several times as long.
Decimal to_decimal(float magnitude) {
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
  const std::uint64_t first = scaled / (group * group);
  const std::uint64_t middle = eight_digits(scaled / group - first * group);
  const std::uint64_t last = eight_digits(scaled % group);
  const int trailing_zeros = (last == 0 ? 64 + std::countl_zero(middle) : std::countl_zero(last)) / 8;
  return {first, middle, last, power_of_ten, std::max(decimals - trailing_zeros, 1)};
}

/// Stores of a fixed size, each over the last, lay the digits out with no branch to mispredict.
char* lay_out(char* out, const Decimal& decimal) {
  const auto [first, middle, last, power_of_ten, fraction_digits] = decimal;
  const auto store = [](char* at, std::uint64_t digits) {
    digits |= 0x3030'3030'3030'3030;
    std::memcpy(at, &digits, sizeof digits);
  };
  const int further_whole_digits = std::max(power_of_ten, 0);
  const int first_place = std::max(-power_of_ten, 0) + (power_of_ten < 0 ? 1 : 0);
  const auto fraction = (static_cast<unsigned __int128>(last) << 64 | middle) >> 8 * further_whole_digits;
  store(out, 0);
  store(out + first_place, first | middle << 8);
  store(out + 2 + std::abs(power_of_ten), static_cast<std::uint64_t>(fraction));
  store(out + 10 + std::abs(power_of_ten), static_cast<std::uint64_t>(fraction >> 64));
  char* point = out + 1 + further_whole_digits;
  *point = '.';
  return point + 1 + fraction_digits;
}

}  // namespace

char* write_float(char* out, double number) {
  const auto put = [](char* at, std::string_view text) { return std::ranges::copy(text, at).out; };
  if (std::isnan(number)) return put(out, "NaN");
  if (std::isinf(number)) return put(out, number > 0 ? "Infinity" : "-Infinity");
  char* end = std::to_chars(out, out + float_text_room, number).ptr;
  return std::all_of(out, end, [](char c) { return c != '.' && c != 'e'; }) ? put(end, ".0") : end;
}

char* write_floats(char* out, std::span<const float> numbers) {
  // Where a number goes depends on the length of the last. Finding the digits apart lets that work overlap.
  std::array<Decimal, 64> decimals;
  for (const auto block : std::views::chunk(numbers, decimals.size())) {
    std::ranges::transform(block, decimals.begin(),
                           [](float number) { return to_decimal(is_plain(number) ? std::abs(number) : 1); });
    for (const auto& [number, decimal] : std::views::zip(block, decimals)) {
      *out = '-';
      out = is_plain(number) ? lay_out(out + (number < 0 ? 1 : 0), decimal) : write_float(out, number);
      *out++ = ',';
    }
  }
  return out;
}

}  // namespace despina::http
