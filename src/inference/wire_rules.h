#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "inference/request.h"

namespace despina {

// What a request may say, whichever protocol carries it.

/// The most inputs, outputs or parameters in one request.
inline constexpr std::size_t max_request_items = 16384;
std::unexpected<Error> too_many_request_items();

Result<DataType> parse_data_type(std::string_view name);
Result<> check_request_shape(ShapeView shape);

/// A parameter's value as a protocol carries it.
using WireValue = std::variant<bool, std::int64_t, std::uint64_t, double, std::string_view>;

/// Sets the field of `request` that a reserved name stands for, or else adds a custom parameter.
Result<> apply_parameter(Request& request, std::string_view name, const WireValue& value);

/// The value of parameter `name`, which has to be of that kind.
Result<bool> as_flag(std::string_view name, const WireValue& value);
Result<std::uint64_t> as_count(std::string_view name, const WireValue& value);

/// Fails for the parameters that place a tensor in shared memory, which must not be mistaken for data.
Result<> refuse_shared_memory(std::string_view name);

}  // namespace despina
