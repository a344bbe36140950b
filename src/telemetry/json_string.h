#pragma once

#include <string>
#include <string_view>

namespace despina::telemetry {

/// `text` in quotes, valid JSON whatever it holds: bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace despina::telemetry
