#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace despina {

/// The number that the whole of `text` spells, if it does and the number fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.begin(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

/// `text` without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);

bool equal_ignoring_case(std::string_view a, std::string_view b);

template <class Range>
std::string join(Range&& parts, std::string_view separator) {
  std::string joined;
  std::string_view before;
  for (const auto& part : parts) {
    joined.append(before).append(part);
    before = separator;
  }
  return joined;
}

}  // namespace despina
