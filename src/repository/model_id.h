#pragma once

#include <compare>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <string_view>

namespace despina::repository {

struct ModelId {
  std::string name;
  std::string name_space;  ///< Its repository, if each has names of its own.

  auto operator<=>(const ModelId&) const = default;

  /// So that `equal_range` finds the models of one name.
  auto operator<=>(std::string_view other_name) const { return name <=> other_name; }
};

using ModelIds = std::set<ModelId>;

template <class Value>
using ByModel = std::map<ModelId, Value, std::less<>>;

template <class Value>
ModelIds ids_of(const ByModel<Value>& by_model) {
  return {std::from_range, std::views::keys(by_model)};
}

/// The entries whose model is called `name`, in any namespace.
auto named(auto& by_model, std::string_view name) {
  const auto [first, last] = by_model.equal_range(name);
  return std::ranges::subrange(first, last);
}

}  // namespace despina::repository
