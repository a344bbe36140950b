#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "base/json_text.h"
#include "http/message.h"

namespace despina::http {

// JSON as a document tree, for the routes that are off the path of inference.

using Json = nlohmann::ordered_json;

/// Finds a member in logarithmic time, however many a client sends.
using ClientJson = nlohmann::json;

/// A request's body, which must be one object. An empty body is an empty object.
Result<ClientJson> parse_json_object(std::string_view body);

/// A member of `object`, or nothing if it is absent or null. It is an error if it is no `T`, which is `bool`,
/// `std::uint64_t`, `std::string_view`, or `const ClientJson*` for an object. The last two point into
/// `object`.
template <class T>
Result<std::optional<T>> optional_member(const ClientJson& object, std::string_view name);

template <class T>
Result<T> required_member(const ClientJson& object, std::string_view name) {
  if (const std::optional<T> member = TRY(optional_member<T>(object, name))) return *member;
  return fail(Code::invalid_argument, "Unable to parse '{}': the request has no such member", name);
}

inline Reply json_reply(const Json& json) { return text_reply(json_text(json)); }

}  // namespace despina::http
