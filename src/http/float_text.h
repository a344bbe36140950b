#pragma once

#include <cstddef>

namespace despina::http {

/// The room that `write_float` needs, which is more than it leaves filled.
inline constexpr std::size_t float_text_room = 40;

/// Writes JSON that a reader of doubles takes for exactly `number`, and returns its end. It has a fraction
/// or an exponent, so that it is read as a float. NaN, Infinity and -Infinity are written bare.
char* write_float(char* out, double number);
char* write_float(char* out, float number);

}  // namespace despina::http
