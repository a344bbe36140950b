#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace despina::config {

/// The name that `written` was probably meant to be, if one is close. Case counts for nothing.
std::optional<std::string_view> nearest_name(std::string_view written,
                                             std::span<const std::string_view> names);

/// The fix for a name that is not among `names`: "did you mean 'dims'?", or else the choices.
std::string suggest_name(std::string_view written, std::span<const std::string_view> names);

}  // namespace despina::config
