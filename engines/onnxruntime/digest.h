#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "file.h"

namespace despina::onnx {

/// A digest is XXH3-128 in hexadecimal. It tells contents apart, but does not resist a forger.
inline constexpr std::size_t digest_length = 32;

/// Where one part ends and the next begins counts too.
std::string digest(std::initializer_list<std::string_view> parts);
std::string digest(const File& file);

}  // namespace despina::onnx
