#include "inference/wire_rules.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace despina {
namespace {

constexpr std::size_t max_sequence_id_length = 128;

Result<> set_sequence_id(SequencePosition& sequence, std::string_view name, const WireValue& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    if (text->size() > max_sequence_id_length) {
      return fail(Code::invalid_argument, "parameter '{}' has {} characters; the limit is {}", name,
                  text->size(), max_sequence_id_length);
    }
    if (!text->empty()) sequence.id = std::string(*text);
  } else if (const std::uint64_t number = TRY(as_count(name, value)); number != 0) {
    sequence.id = number;
  }
  return {};
}

Parameter::Value custom_value(const WireValue& value) {
  return std::visit(
      []<class T>(T held) -> Parameter::Value {
        if constexpr (std::is_same_v<T, std::uint64_t>) {
          if (std::in_range<std::int64_t>(held)) return static_cast<std::int64_t>(held);
          return static_cast<double>(held);
        } else if constexpr (std::is_same_v<T, std::string_view>) {
          return std::string(held);
        } else {
          return held;
        }
      },
      value);
}

Result<> add_shared(std::vector<SharedTensor>& shared, const auto& tensors, SharedPlace place) {
  if (!place.size) {
    return fail(Code::invalid_argument,
                "'shared_memory_byte_size' must be specified along with 'shared_memory_region' for '{}'",
                tensors.back().name);
  }
  shared.push_back({tensors.size() - 1, std::move(place)});
  return {};
}

}  // namespace

std::unexpected<Error> too_many_request_items() {
  return fail(Code::too_large,
              "the request exceeds the maximum allowed count of {} inputs, outputs or parameters",
              max_request_items);
}

Result<DataType> parse_data_type(std::string_view name) {
  if (const auto type = data_type_from_wire_name(name)) return *type;
  return fail(Code::invalid_argument,
              "invalid datatype '{}': use BOOL, BYTES, BF16, FP16 to FP64, INT8 to INT64 or UINT8 to UINT64",
              name);
}

Result<> check_request_shape(ShapeView shape) {
  if (shape.size() > max_rank) {
    return fail(Code::invalid_argument, "a shape has more than {} dimensions", max_rank);
  }
  if (std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; })) return {};
  return fail(Code::invalid_argument, "shape {} has a negative dimension", to_string(shape));
}

Result<bool> as_flag(std::string_view name, const WireValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  return fail(Code::invalid_argument, "parameter '{}' must be a boolean", name);
}

Result<std::uint64_t> as_count(std::string_view name, const WireValue& value) {
  if (const auto* count = std::get_if<std::uint64_t>(&value)) return *count;
  if (const auto* count = std::get_if<std::int64_t>(&value); count != nullptr && *count >= 0) return *count;
  return fail(Code::invalid_argument, "parameter '{}' must be a whole number from 0 up", name);
}

Result<> apply_parameter(Request& request, std::string_view name, const WireValue& value) {
  if (name == "sequence_id") return set_sequence_id(request.sequence, name, value);
  if (name == "sequence_start") {
    request.sequence.start = TRY(as_flag(name, value));
  } else if (name == "sequence_end") {
    request.sequence.end = TRY(as_flag(name, value));
  } else if (name == "priority") {
    request.priority = TRY(as_count(name, value));
  } else if (name == "timeout") {
    request.queue_timeout_us = TRY(as_count(name, value));
  } else if (name.starts_with("triton_")) {
    return fail(Code::invalid_argument,
                "parameter '{}': names that start with 'triton_' are reserved for Triton usage", name);
  } else {
    add_custom_parameter(request, name, value);
  }
  return {};
}

void add_custom_parameter(Request& request, std::string_view name, const WireValue& value) {
  request.parameters.push_back({std::string(name), custom_value(value)});
}

bool is_reserved_parameter(std::string_view name) {
  static constexpr auto names =
      std::to_array<std::string_view>({"sequence_id", "sequence_start", "sequence_end", "priority", "timeout",
                                       "headers", "binary_data_output"});
  return name.starts_with("triton_") || std::ranges::contains(names, name);
}

Result<> SharedPlace::apply(std::string_view name, const WireValue& value) {
  if (name == "shared_memory_offset") offset = TRY(as_count(name, value));
  if (name == "shared_memory_byte_size") size = TRY(as_count(name, value));
  if (name != "shared_memory_region") return {};
  const auto* text = std::get_if<std::string_view>(&value);
  if (text == nullptr) return fail(Code::invalid_argument, "parameter '{}' must be a string", name);
  region = *text;
  return {};
}

std::uint64_t SharedTensors::input_bytes() const {
  std::uint64_t sum = 0;
  for (const SharedTensor& input : inputs) {
    sum += std::min(*input.place.size, std::numeric_limits<std::uint64_t>::max() - sum);
  }
  return sum;
}

Result<> SharedTensors::add_input(const Request& request, SharedPlace place) {
  return add_shared(inputs, request.inputs, std::move(place));
}

Result<> SharedTensors::add_output(const Request& request, SharedPlace place) {
  if (const RequestedOutput& output = request.outputs.back(); output.top_classes > 0) {
    return fail(Code::invalid_argument,
                "output '{}' can't set both 'shared_memory_region' and 'classification'", output.name);
  }
  return add_shared(outputs, request.outputs, std::move(place));
}

}  // namespace despina
