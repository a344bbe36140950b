#include "http/infer_decoder.h"

#include <algorithm>

#include "http/json_syntax.h"
#include "http/json_tensor_reader.h"
#include "http/message.h"
#include "inference/wire_rules.h"
#include "tensor/string_elements.h"

namespace despina::http {
namespace {

namespace json = simdjson::ondemand;

static_assert(body_padding >= simdjson::SIMDJSON_PADDING);

Result<WireValue> wire_value(std::string_view name, json::value value) {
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

/// Reads one request. simdjson reports by exception here, and `member_` remembers where that was.
class Decoder {
 public:
  Decoder(const Buffer& body, std::size_t json_size, Request& request)
      : body_(body),
        // Where brackets are left open, the parser takes the byte after the text for one more token.
        json_(json_size == body.size() ? body : padded_body(std::string(body.data(), json_size))),
        binary_offset_(json_size),
        request_(request) {}

  Result<BinaryOutputs> decode(json::parser& parser) && {
    if (const auto read = read_json(parser); !read) {
      // A value that seems to be of the wrong kind may be no JSON at all, which is the better thing to say.
      TRY(check_json(parser));
      return std::unexpected(read.error());
    }
    if (binary_offset_ < body_.size()) {
      return fail(Code::invalid_argument,
                  "unexpected additional input data for model '{}': {} bytes are left over", request_.model,
                  body_.size() - binary_offset_);
    }
    // `binary_data_output` is only for outputs that are not listed.
    binary_.all = binary_.all && request_.outputs.empty();
    return std::move(binary_);
  }

 private:
  struct Member {
    std::string_view name;
    std::string_view kind;
  };

  json::document open(json::parser& parser) const {
    return parser.iterate(json_.data(), json_.size(), json_.size() + body_padding);
  }

  Result<> read_json(json::parser& parser) try {
    json::document document = open(parser);
    TRY(read_request(document.get_object()));
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    return {};
  } catch (const simdjson::simdjson_error&) {
    return fail(Code::invalid_argument, "Unable to parse '{}': it must be {}", member_.name, member_.kind);
  }

  Result<> check_json(json::parser& parser) const try {
    json::document document = open(parser);
    check_syntax(document.get_value());
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    return {};
  } catch (const simdjson::simdjson_error& error) {
    return not_json(explain(error.error()));
  }

  /// Whether `key` is that member. If so, a type error from here on is blamed on it.
  bool is(std::string_view key, std::string_view name, std::string_view kind) {
    if (key == name) member_ = {name, kind};
    return key == name;
  }

  /// Calls `visit(key, value)` for each member that is `known` and not null, which counts as absent.
  static Result<> for_each_member(json::object& object, std::initializer_list<std::string_view> known,
                                  const auto& visit) {
    for (json::field field : object) {
      const std::string_view key = field.unescaped_key();
      if (std::ranges::contains(known, key) && field.value().type() != json::json_type::null) {
        TRY(visit(key, field.value()));
      } else {
        check_syntax(field.value());
      }
    }
    return {};
  }

  Result<> for_each_object(json::array array, Result<> (Decoder::*read)(json::object)) {
    const Member list = member_;
    for (json::value item : array) {
      if (std::max(request_.inputs.size(), request_.outputs.size()) >= max_request_items) {
        return too_many_request_items();
      }
      member_ = list;
      TRY((this->*read)(item.get_object()));
    }
    return {};
  }

  static Result<> for_each_parameter(json::object parameters, const auto& apply) {
    for (json::field field : parameters) {
      const std::string_view name = field.unescaped_key();
      TRY(apply(name, TRY(wire_value(name, field.value()))));
    }
    return {};
  }

  Result<> read_request(json::object object) {
    bool has_inputs = false;
    TRY(for_each_member(object, {"id", "parameters", "inputs", "outputs"},
                        [&](std::string_view key, json::value value) -> Result<> {
                          if (is(key, "id", "a string")) request_.id = std::string_view(value);
                          if (is(key, "parameters", "an object")) return read_request_parameters(value);
                          if (is(key, "outputs", "an array of objects")) {
                            return for_each_object(value, &Decoder::read_output);
                          }
                          if (!is(key, "inputs", "an array of objects")) return {};
                          has_inputs = true;
                          return for_each_object(value, &Decoder::read_input);
                        }));
    if (!has_inputs) {
      return fail(Code::invalid_argument, "Unable to parse 'inputs': the request has no such member");
    }
    return {};
  }

  Result<> read_request_parameters(json::object parameters) {
    return for_each_parameter(parameters, [&](std::string_view name, const WireValue& value) -> Result<> {
      if (request_.parameters.size() >= max_request_items) return too_many_request_items();
      if (name != "binary_data_output") return apply_parameter(request_, name, value);
      binary_.all = TRY(as_flag(name, value));
      return {};
    });
  }

  Result<> read_output(json::object object) {
    RequestedOutput& output = request_.outputs.emplace_back();
    bool binary = false;
    TRY(for_each_member(
        object, {"name", "parameters"}, [&](std::string_view key, json::value member) -> Result<> {
          if (is(key, "name", "a string")) output.name = std::string_view(member);
          if (!is(key, "parameters", "an object")) return {};
          return for_each_parameter(member, [&](std::string_view name, const WireValue& value) -> Result<> {
            if (name == "binary_data") binary = TRY(as_flag(name, value));
            if (name == "classification") output.top_classes = TRY(as_count(name, value));
            return refuse_shared_memory(name);
          });
        }));
    if (output.name.empty()) {
      return fail(Code::invalid_argument, "Unable to parse 'name': an output has none");
    }
    if (binary) binary_.names.push_back(output.name);
    return {};
  }

  Result<> read_input(json::object object) {
    Tensor& input = request_.inputs.emplace_back();
    bool has_type = false;
    bool has_shape = false;
    bool has_data = false;
    bool data_is_read = false;
    std::optional<std::uint64_t> binary_size;
    TRY(for_each_member(object, {"name", "datatype", "shape", "parameters", "data"},
                        [&](std::string_view key, json::value member) -> Result<> {
                          if (is(key, "name", "a string")) {
                            input.name = std::string_view(member);
                          } else if (is(key, "datatype", "a string")) {
                            input.type = TRY(parse_data_type(member));
                            has_type = true;
                          } else if (is(key, "shape", "an array of whole numbers from 0 up")) {
                            input.shape = TRY(read_shape(member));
                            has_shape = true;
                          } else if (is(key, "parameters", "an object")) {
                            return for_each_parameter(
                                member, [&](std::string_view name, const WireValue& value) -> Result<> {
                                  if (name == "binary_data_size") binary_size = TRY(as_count(name, value));
                                  return refuse_shared_memory(name);
                                });
                          } else if (key == "data") {
                            has_data = true;
                            data_is_read = has_shape && has_type;
                            if (data_is_read) return read_data(member, input);
                          }
                          return {};
                        }));

    if (input.name.empty()) return fail(Code::invalid_argument, "Unable to parse 'name': an input has none");
    if (!has_type || !has_shape) {
      return fail(Code::invalid_argument, "Unable to parse '{}': input '{}' has none",
                  has_shape ? "datatype" : "shape", input.name);
    }
    if (has_data == binary_size.has_value()) {
      return fail(Code::invalid_argument,
                  "Input must set only one of 'data' and 'binary_data_size', but '{}' sets {}", input.name,
                  has_data ? "both" : "neither");
    }
    if (binary_size) return take_binary(*binary_size, input);
    if (data_is_read) return {};
    // The data came before its type or shape, as it does from encoders that sort their keys.
    object.reset();
    return read_data(object.find_field("data"), input);
  }

  static Result<Shape> read_shape(json::array sizes) {
    Shape shape;
    for (const std::int64_t size : sizes) {
      shape.push_back(size);
      if (shape.size() > max_rank) break;
    }
    TRY(check_request_shape(shape));
    return shape;
  }

  Result<> read_data(json::value data, Tensor& input) {
    member_ = {"data", "an array"};
    auto read = read_json_tensor(data.get_array(), input.type, input.shape, json_.size());
    if (!read) {
      return fail(Code::invalid_argument, "Unable to parse 'data' of input '{}': {}", input.name,
                  read.error().message);
    }
    input.data = *std::move(read);
    return {};
  }

  Result<> take_binary(std::uint64_t size, Tensor& input) {
    const std::size_t left = body_.size() - binary_offset_;
    if (size > left) {
      return fail(Code::invalid_argument,
                  "unexpected size for input '{}', expecting {} additional bytes for model '{}'", input.name,
                  size - left, request_.model);
    }
    input.data = body_.slice(binary_offset_, size);
    binary_offset_ += size;
    return {};
  }

  const Buffer& body_;
  Buffer json_;
  std::size_t binary_offset_;
  Request& request_;
  BinaryOutputs binary_;
  Member member_{"request", "a JSON object"};
};

}  // namespace

bool BinaryOutputs::contains(std::string_view name) const {
  return all || std::ranges::contains(names, name);
}

Result<BinaryOutputs> decode_infer_request(const Buffer& body, std::size_t json_size, Request& request) {
  // The parser's index is scratch space, kept warm for each loop; an outsized one is not worth its memory.
  constexpr std::size_t max_kept_capacity = 8 << 20;
  thread_local json::parser kept;
  json::parser outsized;
  return Decoder(body, json_size, request).decode(json_size <= max_kept_capacity ? kept : outsized);
}

Result<BinaryOutputs> decode_raw_request(const Buffer& body, const config::ModelConfig& model,
                                         Request& request) {
  if (model.inputs.size() != 1) {
    return fail(Code::invalid_argument, "Raw request must only have 1 input, but model '{}' has {}",
                request.model, model.inputs.size());
  }
  const config::TensorConfig& spec = model.inputs.front();
  Tensor& input = request.inputs.emplace_back(spec.name, spec.type, spec.dims, body);
  if (model.max_batch_size > 0) input.shape.insert(input.shape.begin(), 1);
  if (std::ranges::count(input.shape, any_size) > 1) {
    return fail(Code::invalid_argument, "a raw request cannot settle the shape {} of input '{}'",
                to_string(input.shape), input.name);
  }

  const auto variable = std::ranges::find(input.shape, any_size);
  if (variable != input.shape.end()) *variable = 1;
  if (input.type == DataType::bytes) {
    std::string element;
    append_string_element(element, body.view());
    input.data = Buffer::from_string(std::move(element));
  } else if (const std::size_t unit = element_count(input.shape, element_size(input.type)).value_or(0);
             variable != input.shape.end() && unit > 0) {
    *variable = static_cast<std::int64_t>(body.size() / unit);
  }
  return BinaryOutputs{.all = true};
}

}  // namespace despina::http
