#pragma once

#include <string>
#include <string_view>

namespace despina {

/// Each %XX becomes its byte. Any other percent sign stays.
std::string percent_decoded(std::string_view text);

}  // namespace despina
