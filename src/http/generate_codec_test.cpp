#include "http/generate_codec.h"

#include <algorithm>
#include <ranges>

#include "testing/property.h"

namespace despina::http {
namespace {

using testing::pick;

PROPERTY(GenerateCodec, ElementsFitExactlyIfTheLastFreeDimensionCanTakeWhatIsLeft) {
  config::TensorConfig input;
  for (int rank = pick(1, 4); rank > 0; --rank) input.dims.push_back(pick(0, 2) == 0 ? any_size : pick(1, 3));
  const bool batched = pick(0, 1) == 1;
  const std::int64_t count = pick(0, 18);

  Shape expected = input.dims;
  if (batched) expected.insert(expected.begin(), any_size);
  const std::int64_t fixed = std::abs(std::ranges::fold_left(expected, 1, std::multiplies()));
  std::int64_t rest = count / fixed;
  for (std::int64_t& size : std::views::reverse(expected)) {
    if (size == any_size) size = std::exchange(rest, 1);
  }

  const Result<Shape> shape = fit_shape(input, batched, count);
  RC_ASSERT(shape.has_value() == (count % fixed == 0 && rest == 1));
  if (shape) RC_ASSERT(to_string(*shape) == to_string(expected));
}

}  // namespace
}  // namespace despina::http
