#include "http/json_body.h"

#include "base/text.h"

namespace despina::http {
namespace {

/// Before parsing, because each level costs the tree far more than the one byte that it costs the client.
bool nests_too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size() && depth < max_json_depth; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
  }
  return depth >= max_json_depth;
}

}  // namespace

Result<ClientJson> parse_json_object(std::string_view body) try {
  if (trim(body).empty()) return ClientJson::object();
  if (nests_too_deep(body)) return not_json(std::format("it nests {} deep or more", max_json_depth));
  ClientJson parsed = ClientJson::parse(body);
  if (!parsed.is_object()) return not_json("it is not a JSON object");
  return parsed;
} catch (const ClientJson::exception& error) {
  const std::string_view what = error.what();  // "[json.exception.parse_error.101] parse error at ..."
  return not_json(trim(what.substr(what.find(']') + 1)));
}

template <class T>
Result<std::optional<T>> optional_member(const ClientJson& object, std::string_view name) {
  const auto member = object.find(name);
  if (member == object.end() || member->is_null()) return std::nullopt;
  std::string_view kind;
  if constexpr (std::is_same_v<T, bool>) {
    if (member->is_boolean()) return member->get<bool>();
    kind = "a boolean";
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    if (member->is_number_unsigned()) return member->get<std::uint64_t>();
    kind = "a whole number from 0 up";
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    if (member->is_string()) return member->get_ref<const std::string&>();
    kind = "a string";
  } else {
    if (member->is_object()) return &*member;
    kind = "an object";
  }
  return fail(Code::invalid_argument, "Unable to parse '{}': it must be {}", name, kind);
}

template Result<std::optional<bool>> optional_member(const ClientJson&, std::string_view);
template Result<std::optional<std::uint64_t>> optional_member(const ClientJson&, std::string_view);
template Result<std::optional<std::string_view>> optional_member(const ClientJson&, std::string_view);
template Result<std::optional<const ClientJson*>> optional_member(const ClientJson&, std::string_view);

}  // namespace despina::http
