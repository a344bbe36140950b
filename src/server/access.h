#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace despina::server {

/// What a request says of where it comes from and goes to. The peer's address is never evidence.
struct Visitor {
  std::string_view host;    ///< The Host header or HTTP/2 authority; empty if absent.
  std::string_view origin;  ///< The Origin header; empty if absent.
  bool on_loopback_listener = false;
};

/// The one check behind every route of every protocol. It keeps web pages in a user's browser away from
/// the server: those of another origin, and those whose own name was made to resolve to loopback.
struct AccessRules {
  std::vector<std::string> allowed_origins;  ///< Such as "https://app.example", or "*".
  std::vector<std::string> allowed_hosts;    ///< Names without a port, or "*".

  Result<> check(const Visitor& visitor) const;
};

}  // namespace despina::server
