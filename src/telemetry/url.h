#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace despina::telemetry {

struct Url {
  bool secure = false;
  std::string authority;  ///< The host and port as they were written.
  std::string host;       ///< An IPv6 address has no brackets here.
  std::string port;
  std::string target;
};

/// Reads an http or https address. One without a scheme is http.
Result<Url> parse_url(std::string_view text);

}  // namespace despina::telemetry
