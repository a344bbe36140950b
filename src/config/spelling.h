#pragma once

#include <span>
#include <string>
#include <string_view>

namespace despina::config {

/// The fix for a name that is not among `names`: "did you mean 'dims'?", or else the choices.
std::string suggest_name(std::string_view written, std::span<const std::string_view> names);

}  // namespace despina::config
