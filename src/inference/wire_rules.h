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

void add_custom_parameter(Request& request, std::string_view name, const WireValue& value);

/// Whether a protocol gives parameters of that name a meaning of its own.
bool is_reserved_parameter(std::string_view name);

/// The value of parameter `name`, which has to be of that kind.
Result<bool> as_flag(std::string_view name, const WireValue& value);
Result<std::uint64_t> as_count(std::string_view name, const WireValue& value);

/// Where a tensor's parameters say that it lies in a client's shared memory.
struct SharedPlace {
  std::optional<std::string> region;  ///< Without one, the tensor travels in the message.
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size;

  /// Takes any of the tensor's parameters.
  Result<> apply(std::string_view name, const WireValue& value);
};

struct SharedTensor {
  std::size_t position;  ///< Among the request's inputs or outputs.
  SharedPlace place;     ///< With a region and a size.
};

/// The tensors of one request that lie in shared memory.
struct SharedTensors {
  std::vector<SharedTensor> inputs;
  std::vector<SharedTensor> outputs;

  bool empty() const { return inputs.empty() && outputs.empty(); }

  /// Stops at the largest number, rather than wrap around.
  std::uint64_t input_bytes() const;

  /// These are for the newest input or output of `request`. Requires: `place` has a region.
  Result<> add_input(const Request& request, SharedPlace place);
  Result<> add_output(const Request& request, SharedPlace place);
};

}  // namespace despina
