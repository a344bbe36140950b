#include "config/spelling.h"

#include <algorithm>
#include <format>
#include <numeric>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>
#include <vector>

#include "base/text.h"

namespace despina::config {
namespace {

constexpr std::size_t max_compared_bytes = 100;
constexpr std::size_t max_listed_names = 30;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::ranges::iota(row, 0UZ);
  for (std::size_t i = 0; i < from.size(); ++i) {
    std::size_t diagonal = std::exchange(row[0], i + 1);
    for (std::size_t j = 0; j < to.size(); ++j) {
      const std::size_t replaced =
          diagonal + (equal_ignoring_case(from.substr(i, 1), to.substr(j, 1)) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

std::optional<std::string_view> nearest_name(std::string_view written,
                                             std::span<const std::string_view> names) {
  if (written.size() > max_compared_bytes) return std::nullopt;
  std::optional<std::string_view> nearest;
  std::size_t to_beat = written.size() / 3 + 2;
  for (const std::string_view name : names) {
    // People leave off prefixes: "onnx" for "onnxruntime_onnx".
    const std::string_view last_words = name.substr(name.find('_') + 1);
    const std::size_t distance = equal_ignoring_case(written, last_words)
                                     ? 1
                                     : edit_distance(written, name.substr(0, max_compared_bytes));
    if (distance < to_beat) std::tie(nearest, to_beat) = std::pair(name, distance);
  }
  return nearest;
}

}  // namespace

std::string suggest_name(std::string_view written, std::span<const std::string_view> names) {
  if (const auto nearest = nearest_name(written, names)) return std::format("did you mean '{}'?", *nearest);
  if (names.empty()) return "remove it";
  return std::format("use one of {}{}", join(names | std::views::take(max_listed_names), ", "),
                     names.size() > max_listed_names ? ", ..." : "");
}

}  // namespace despina::config
