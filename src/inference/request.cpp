#include "inference/request.h"

#include "base/text.h"

namespace despina {

void refuse(Request& request, Error error) {
  request.on_response({.id = request.id, .model = request.model, .error = std::move(error), .refused = true});
}

Result<std::optional<std::int64_t>> parse_version(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const auto version = parse_number<std::int64_t>(text);
  if (version && *version >= 0) return version;
  return fail(Code::invalid_argument, "invalid model version '{}': it must be a whole number from 0 up",
              text);
}

}  // namespace despina
