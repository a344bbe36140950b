#include <cmath>
#include <format>
#include <map>

#include <nlohmann/json.hpp>

#include "base/json_text.h"
#include "base/text.h"
#include "config/document.h"
#include "config/model_config.h"

// Protobuf's own printer will not do: it quotes 64-bit integers, where Triton's clients expect numbers.

namespace despina::config {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

Json message_json(const Message& message);

template <class Real>
Json real_json(Real number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  // By way of its shortest digits, so that the float 0.1 does not widen to 0.10000000149.
  return parse_number<double>(std::format("{}", number)).value_or(number);
}

/// The value of a singular field, or element `index` of a repeated one.
Json value_json(const Message& message, const FieldDescriptor* field, int index = 0) {
  using google::protobuf::Reflection;
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto singular, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*singular)(message, field);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return real_json(get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return real_json(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name();
    case FieldDescriptor::CPPTYPE_STRING:
      return get(&Reflection::GetString, &Reflection::GetRepeatedString);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  return message_json(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                           : reflection.GetMessage(message, field));
}

Json list_json(const Message& message, const FieldDescriptor* field) {
  Json list = Json::array();
  const int size = message.GetReflection()->FieldSize(message, field);
  for (int index = 0; index < size; ++index) list.push_back(value_json(message, field, index));
  return list;
}

/// Sorted by key, so that the same config always gives the same text.
Json map_json(const Message& message, const FieldDescriptor* field) {
  std::map<std::string, Json> entries;
  for (Json& entry : list_json(message, field)) {
    const Json& key = entry["key"];
    std::string name = key.is_string() ? key.get<std::string>() : key.dump();
    entries[std::move(name)] = std::move(entry["value"]);
  }
  return Json::object_t(entries.begin(), entries.end());
}

Json message_json(const Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  const bool is_map_entry = type.map_key() != nullptr;
  Json object = Json::object();
  for (int index = 0; index < type.field_count(); ++index) {
    const FieldDescriptor* field = type.field(index);
    const std::string name(field->name());
    if (field->is_repeated()) {
      object[name] = field->is_map() ? map_json(message, field) : list_json(message, field);
    } else if (is_map_entry || !field->has_presence() || message.GetReflection()->HasField(message, field)) {
      object[name] = value_json(message, field);
    }
  }
  return object;
}

}  // namespace

std::string to_json(const ModelConfig& config) { return json_text(message_json(config.document->message)); }

}  // namespace despina::config
