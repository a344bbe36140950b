#include "http/json_syntax.h"

#include <format>
#include <limits>

#include "base/text.h"

namespace despina::http {

namespace json = simdjson::ondemand;

std::optional<double> non_finite(json::value& value) {
  std::string_view token = trim(value.raw_json_token());
  const bool negative = token.starts_with('-');
  if (negative) token.remove_prefix(1);
  if (token == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (token == "Infinity" || token == "Inf") {
    return (negative ? -1 : 1) * std::numeric_limits<double>::infinity();
  }
  return std::nullopt;
}

void check_syntax(json::value value, int depth) {
  if (depth >= max_json_depth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  if (non_finite(value)) return;
  switch (value.type()) {
    case json::json_type::array:
      for (auto element : value.get_array()) check_syntax(element.value(), depth + 1);
      return;
    case json::json_type::object:
      for (json::field field : value.get_object()) {
        std::ignore = field.unescaped_key().value();
        check_syntax(field.value(), depth + 1);
      }
      return;
    case json::json_type::string:
      std::ignore = value.get_string().value();
      return;
    case json::json_type::number:
      std::ignore = value.get_double().value();
      return;
    case json::json_type::boolean:
      std::ignore = value.get_bool().value();
      return;
    default:
      if (!value.is_null().value()) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  }
}

std::string explain(simdjson::error_code error) {
  switch (error) {
    case simdjson::DEPTH_ERROR:
      return std::format("it nests {} deep or more", max_json_depth);
    case simdjson::SCALAR_DOCUMENT_AS_VALUE:
      return "it is not a JSON object";
    case simdjson::INCORRECT_TYPE:
      return "a value is misspelt";
    default:
      return simdjson::error_message(error);
  }
}

}  // namespace despina::http
