#include "http/json_syntax.h"

#include <format>
#include <limits>

#include "base/text.h"

namespace despina::http {
namespace {

namespace json = simdjson::ondemand;

static_assert(body_padding >= simdjson::SIMDJSON_PADDING);

/// What is wrong with the text, in a client's terms.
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

Result<> read_document(json::parser& parser, const Buffer& text, const auto& read) try {
  json::document document = parser.iterate(text.data(), text.size(), text.size() + body_padding);
  TRY(read(document.get_value().value()));
  return document.at_end() ? Result<>() : not_json(explain(simdjson::TRAILING_CONTENT));
} catch (const simdjson::simdjson_error& error) {
  return not_json(explain(error.error()));
}

}  // namespace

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

Result<WireValue> read_parameter(std::string_view name, json::value value) {
  switch (value.type()) {
    case json::json_type::boolean:
      return WireValue(value.get_bool().value());
    case json::json_type::string:
      return WireValue(std::string_view(value));
    case json::json_type::number: {
      const json::number number = value.get_number();
      if (number.is_int64()) return WireValue(number.get_int64());
      return number.is_uint64() ? WireValue(number.get_uint64()) : WireValue(number.get_double());
    }
    default:
      return fail(Code::invalid_argument, "parameter '{}' must be a string, a number or a boolean", name);
  }
}

Result<> read_json_object(const Buffer& text, const std::function<Result<>(json::object)>& read) {
  // The parser's index is scratch space, kept warm for each loop; an outsized one is not worth its memory.
  constexpr std::size_t max_kept_capacity = 8 << 20;
  thread_local json::parser kept;
  json::parser outsized;
  json::parser& parser = text.size() <= max_kept_capacity ? kept : outsized;

  Result<> outcome = read_document(parser, text, [&](json::value value) -> Result<> {
    if (value.type() == json::json_type::object) return read(value.get_object());
    return fail(Code::invalid_argument, "Unable to parse 'request': it must be a JSON object");
  });
  if (outcome) return outcome;
  // A value that seems to be of the wrong kind may be no JSON at all, which is the better thing to say.
  TRY(read_document(parser, text, [](json::value value) -> Result<> {
    check_syntax(value);
    return {};
  }));
  return outcome;
}

}  // namespace despina::http
