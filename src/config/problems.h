#pragma once

#include <cstddef>
#include <format>
#include <map>
#include <string>
#include <string_view>

#include "base/result.h"
#include "config/source_map.h"

namespace despina::config {

/// Gathers what is wrong with one config, so that its author sees everything at once.
/// Each text reads "the values in conflict; the fix".
class Problems {
 public:
  explicit Problems(const SourceMap& source) : source_(source) {}

  template <class... Args>
  void add(const Place& place, std::format_string<const Args&...> text, const Args&... args) {
    add_formatted(source_.line_of(place), text.get(), std::make_format_args(args...));
  }

  void add_on_line(int line, std::string_view text) {
    add_formatted(line, "{}", std::make_format_args(text));
  }

  std::size_t count() const { return count_; }

  /// Success if nothing was added; otherwise one line for each problem, in the file's order.
  Result<> verdict() const;

 private:
  void add_formatted(int line, std::string_view text, std::format_args args);

  const SourceMap& source_;
  std::multimap<int, std::string> shown_;
  std::size_t count_ = 0;
};

/// `text` with its control characters and stray bytes escaped, and its middle cut if it is very long.
std::string as_one_line(std::string_view text);

}  // namespace despina::config
