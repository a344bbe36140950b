#include "telemetry/url.h"

#include <algorithm>
#include <cstdint>

#include "base/text.h"

namespace despina::telemetry {

Result<Url> parse_url(std::string_view text) {
  const auto malformed = [text] {
    return fail(Code::invalid_argument, "'{}' is not like http://HOST:PORT/PATH or https://HOST/PATH", text);
  };
  if (!std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) return malformed();

  Url url;
  std::string_view rest = text.substr(0, text.find('#'));
  if (const std::size_t end = rest.find("://"); end < rest.find('/')) {
    url.secure = equal_ignoring_case(rest.substr(0, end), "https");
    if (!url.secure && !equal_ignoring_case(rest.substr(0, end), "http")) return malformed();
    rest.remove_prefix(end + 3);
  }
  url.authority = rest.substr(0, rest.find_first_of("/?"));
  // Any client may read the address back, so it must hold no secret.
  if (url.authority.contains('@')) {
    return fail(Code::invalid_argument,
                "the address has a user name; use OTEL_EXPORTER_OTLP_HEADERS instead");
  }
  url.target = rest.substr(url.authority.size());
  if (!url.target.starts_with('/')) url.target.insert(0, "/");

  std::string_view host = url.authority;
  url.port = url.secure ? "443" : "80";
  if (const std::size_t colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    url.port = host.substr(colon + 1);
    host = host.substr(0, colon);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  url.host = bracketed ? host.substr(1, host.size() - 2) : host;
  if (url.host.empty() || (!bracketed && host.contains(':')) || !parse_number<std::uint16_t>(url.port)) {
    return malformed();
  }
  return url;
}

}  // namespace despina::telemetry
