#pragma once

#include <optional>
#include <string>

#include <simdjson.h>

#include "http/message.h"

namespace despina::http {

/// The value of a bare NaN, Infinity or Inf, with or without a minus: JSON as Triton's clients write it.
std::optional<double> non_finite(simdjson::ondemand::value& value);

/// Reads all of `value`, which simdjson would otherwise skip unchecked. Throws `simdjson_error`.
void check_syntax(simdjson::ondemand::value value, int depth = 0);

/// What is wrong with the text, in a client's terms.
std::string explain(simdjson::error_code error);

}  // namespace despina::http
