#pragma once

#include <cstddef>
#include <span>

namespace despina::http {

/// The room that each number needs, which is more than it leaves filled.
inline constexpr std::size_t float_text_room = 32;

/// Writes JSON that a reader of doubles takes for exactly `number`, and returns its end. It has a fraction
/// or an exponent, so that it is read as a float. NaN, Infinity and -Infinity are written bare.
char* write_float(char* out, double number);

/// The same for each number, with a comma after it.
char* write_floats(char* out, std::span<const float> numbers);

}  // namespace despina::http
