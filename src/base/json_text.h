#pragma once

#include <string>

namespace despina {

/// A document of nlohmann's as one line of valid JSON, whatever its strings hold. Names from files and the
/// words of clients need not be UTF-8: bytes that are not become U+FFFD.
template <class Json>
std::string json_text(const Json& document) {
  return document.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace despina
