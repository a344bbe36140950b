#include "telemetry/caller.h"

#include <algorithm>

#include "base/text.h"

namespace despina::telemetry {
namespace {

constexpr std::string_view pattern = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
constexpr std::string_view digits = "0123456789abcdef";
constexpr std::size_t max_state_size = 16384;  // Room for 32 members of the longest kind.

bool fits(char c, char wanted) { return wanted == 'x' ? digits.contains(c) : c == wanted; }
bool is_zero(std::string_view id) { return id.find_first_not_of('0') == std::string_view::npos; }

}  // namespace

std::optional<Caller> parse_caller(TraceContext context) {
  const std::string_view header = trim(context.parent);
  if (!std::ranges::equal(header.substr(0, pattern.size()), pattern, fits)) return std::nullopt;
  // Versions after 00 may add fields.
  const std::string_view rest = header.substr(pattern.size());
  if (header.starts_with("ff") || (!rest.empty() && (header.starts_with("00") || !rest.starts_with('-')))) {
    return std::nullopt;
  }
  Caller caller{.trace_id = std::string(header.substr(3, 32)),
                .span_id = std::string(header.substr(36, 16)),
                .state = std::string(context.state.size() <= max_state_size ? context.state : ""),
                .sampled = digits.find(header[pattern.size() - 1]) % 2 == 1};
  if (is_zero(caller.trace_id) || is_zero(caller.span_id)) return std::nullopt;
  return caller;
}

}  // namespace despina::telemetry
