#include "tensor/tensor.h"

#include "tensor/string_elements.h"

namespace despina {
namespace {

Result<> check_strings(std::string_view data, std::size_t expected) {
  std::size_t found = 0;
  for (; !data.empty(); ++found) {
    if (!take_string_element(data)) {
      return fail(Code::invalid_argument, "incomplete string length indicator or data in string element {}",
                  found);
    }
  }
  if (found == expected) return {};
  return fail(Code::invalid_argument,
              "unexpected number of string elements: expected {} string elements, got {}", expected, found);
}

}  // namespace

Result<> check_size(const Tensor& tensor) {
  const bool strings = tensor.type == DataType::bytes;
  const auto expected = element_count(tensor.shape, strings ? 1 : element_size(tensor.type));
  if (!expected) {
    return fail(Code::invalid_argument, "shape {} has a negative dimension or is too large",
                to_string(tensor.shape));
  }
  if (strings) return check_strings(tensor.data.view(), *expected);
  if (*expected == tensor.data.size()) return {};
  return fail(Code::invalid_argument, "Expected {}, got {} bytes for {} of shape {}", *expected,
              tensor.data.size(), wire_name(tensor.type), to_string(tensor.shape));
}

}  // namespace despina
