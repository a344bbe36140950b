#pragma once

#include <memory>

#include "inference/request.h"
#include "server/access.h"

namespace re2 {
class RE2;
}

namespace despina::server {

/// Turns the headers whose names contain a match of a pattern into string parameters of the request.
class HeaderForwarding {
 public:
  /// RE2's syntax, blind to case unless it says otherwise. The empty pattern forwards nothing.
  static Result<HeaderForwarding> matching(std::string_view pattern);

  bool is_on() const { return pattern_ != nullptr; }

  /// A header takes the place of any parameter of its name. Credentials are never forwarded.
  /// Requires: `is_on`.
  Result<> apply(Protocol protocol, const Headers& headers, const AccessRules& access,
                 Request& request) const;

 private:
  std::shared_ptr<const re2::RE2> pattern_;
};

}  // namespace despina::server
