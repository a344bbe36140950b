#include "tensor/shape.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace despina {

std::optional<std::size_t> element_count(ShapeView shape, std::size_t scale) {
  // Zeros are left out of the product: runtimes compute strides from the other dimensions even then.
  auto product = static_cast<std::int64_t>(scale);
  bool empty = false;
  for (const std::int64_t size : shape) {
    empty = empty || size == 0;
    if (size < 0 || __builtin_mul_overflow(product, std::max<std::int64_t>(size, 1), &product)) {
      return std::nullopt;
    }
  }
  return empty ? 0 : static_cast<std::size_t>(product);
}

bool matches(ShapeView shape, ShapeView pattern) {
  return std::ranges::equal(shape, pattern, [](std::int64_t size, std::int64_t wanted) {
    return wanted == any_size || size == wanted;
  });
}

std::string to_string(ShapeView shape) {
  return "[" +
         join(shape | std::views::transform([](std::int64_t size) { return std::to_string(size); }), ",") +
         "]";
}

}  // namespace despina
