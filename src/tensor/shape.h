#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <boost/container/small_vector.hpp>

namespace despina {

using Shape = boost::container::small_vector<std::int64_t, 5>;
using ShapeView = std::span<const std::int64_t>;

/// In a config or a signature, a dimension that may have any size.
inline constexpr std::int64_t any_size = -1;

inline constexpr std::size_t max_rank = 64;

/// `scale` times the number of elements, or nothing if a dimension is negative or the product overflows.
/// Every size that stems from a shape is computed here.
std::optional<std::size_t> element_count(ShapeView shape, std::size_t scale = 1);

/// Whether `shape` has the rank and the fixed dimensions of `pattern`.
bool matches(ShapeView shape, ShapeView pattern);

/// Such as "[-1,16]".
std::string to_string(ShapeView shape);

}  // namespace despina
