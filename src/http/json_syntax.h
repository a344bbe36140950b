#pragma once

#include <functional>
#include <optional>

#include <simdjson.h>

#include "http/message.h"
#include "inference/wire_rules.h"

namespace despina::http {

/// The value of a bare NaN, Infinity or Inf, with or without a minus: JSON as Triton's clients write it.
std::optional<double> non_finite(simdjson::ondemand::value& value);

/// Reads all of `value`, which simdjson would otherwise skip unchecked. Throws `simdjson_error`.
void check_syntax(simdjson::ondemand::value value, int depth = 0);

/// Throws `simdjson_error`.
Result<WireValue> read_parameter(std::string_view name, simdjson::ondemand::value value);

/// Has `read`, which may throw `simdjson_error`, go through the one object that `text` must be.
/// Requires: `text` is followed by `body_padding` zero bytes.
Result<> read_json_object(const Buffer& text,
                          const std::function<Result<>(simdjson::ondemand::object)>& read);

}  // namespace despina::http
