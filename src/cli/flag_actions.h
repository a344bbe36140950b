#pragma once

#include <concepts>
#include <limits>
#include <ranges>

#include "base/text.h"
#include "cli/flag_parser.h"

namespace despina::cli {

// What flags commonly do with their values.

using Action = Flag::Action;

inline Action set(bool& target) {
  return [&target](std::string_view text) -> Result<> {
    target = TRY(parse_boolean(text));
    return {};
  };
}

template <std::integral T>
Action set(T& target, std::type_identity_t<T> least,
           std::type_identity_t<T> most = std::numeric_limits<T>::max()) {
  return [&target, least, most](std::string_view text) -> Result<> {
    const std::optional<T> number = parse_number<T>(text);
    if (!number || *number < least || *number > most) {
      return fail(Code::invalid_argument, "'{}' is not a whole number from {} to {}", text, least, most);
    }
    target = *number;
    return {};
  };
}

/// For an action that cannot fail.
inline Action just(std::function<void(std::string_view)> action) {
  return [action = std::move(action)](std::string_view text) -> Result<> {
    action(text);
    return {};
  };
}

Action set_text(auto& target) {
  return just([&target](std::string_view text) { target = text; });
}

Action add_to(auto& list) {
  return just([&list](std::string_view text) { list.emplace_back(text); });
}

template <class T>
Action choose(T& target, std::vector<std::pair<std::string_view, T>> choices) {
  return [&target, choices = std::move(choices)](std::string_view text) -> Result<> {
    for (const auto& [word, value] : choices) {
      if (!equal_ignoring_case(text, word)) continue;
      target = value;
      return {};
    }
    return fail(Code::invalid_argument, "'{}' is not one of {}", text, join(std::views::keys(choices), ", "));
  };
}

}  // namespace despina::cli
