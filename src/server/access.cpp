#include "server/access.h"

#include <algorithm>

#include "base/text.h"

namespace despina::server {
namespace {

bool listed(const std::vector<std::string>& list, std::string_view value) {
  return std::ranges::any_of(
      list, [&](std::string_view item) { return item == "*" || equal_ignoring_case(item, value); });
}

std::string_view without_port(std::string_view host) {
  return host.starts_with('[') ? host : host.substr(0, host.find(':'));
}

/// Nobody else controls what these stand for: an address, or a name that always means this machine.
bool cannot_be_rebound(std::string_view name) {
  const bool is_address = name.starts_with('[') || std::ranges::all_of(name, [](char c) {
                            return c == '.' || (c >= '0' && c <= '9');
                          });
  if (is_address) return true;
  if (name.ends_with('.')) name.remove_suffix(1);
  return equal_ignoring_case(name.substr(name.rfind('.') + 1), "localhost");
}

bool is_own_origin(const Visitor& visitor) {
  const std::size_t scheme_end = visitor.origin.find("://");
  return scheme_end != std::string_view::npos &&
         equal_ignoring_case(visitor.origin.substr(scheme_end + 3), visitor.host);
}

}  // namespace

Result<> AccessRules::check(const Visitor& visitor) const {
  const std::string_view name = without_port(visitor.host);
  if (visitor.on_loopback_listener && !cannot_be_rebound(name) && !listed(allowed_hosts, name)) {
    return fail(Code::permission_denied,
                "this server listens on loopback and is not known as '{}'; see --allow-host", name);
  }
  if (!visitor.origin.empty() && !is_own_origin(visitor) && !listed(allowed_origins, visitor.origin)) {
    return fail(Code::permission_denied, "pages from '{}' may not call this server; see --allow-origin",
                visitor.origin);
  }
  return {};
}

}  // namespace despina::server
