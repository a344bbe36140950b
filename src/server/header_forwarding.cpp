#include "server/header_forwarding.h"

#include <map>

#include <re2/re2.h>

#include "inference/wire_rules.h"
#include "server/headers.h"

namespace despina::server {

Result<HeaderForwarding> HeaderForwarding::matching(std::string_view pattern) {
  HeaderForwarding forwarding;
  if (pattern.empty()) return forwarding;
  RE2::Options options(RE2::Quiet);
  options.set_case_sensitive(false);
  forwarding.pattern_ = std::make_shared<const RE2>(pattern, options);
  if (forwarding.pattern_->ok()) return forwarding;
  return fail(Code::invalid_argument, "'{}' is not a regular expression: {}", pattern,
              forwarding.pattern_->error());
}

Result<> HeaderForwarding::apply(Protocol protocol, const Headers& headers, const AccessRules& access,
                                 Request& request) const {
  std::map<std::string_view, std::string_view> chosen;
  for (const auto [name, value] : headers.all()) {
    if (!RE2::PartialMatch(name, *pattern_) || access.is_credential(name)) continue;
    if (protocol == Protocol::http && is_reserved_parameter(name)) {
      return fail(Code::invalid_argument,
                  "header '{}' cannot be forwarded: its name is reserved for Triton usage", name);
    }
    chosen[name] = value;
  }
  // A gateway that sets a header must not be overruled by what its client put in the body.
  std::erase_if(request.parameters,
                [&](const Parameter& parameter) { return chosen.contains(parameter.name); });
  for (const auto& [name, value] : chosen) {
    request.parameters.push_back({std::string(name), std::string(value)});
  }
  return {};
}

}  // namespace despina::server
