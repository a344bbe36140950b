#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace despina {

// Each element of a BYTES tensor is its length in four little-endian bytes, then that many bytes.

inline void append_string_element(std::string& data, std::string_view element) {
  const auto length = static_cast<std::uint32_t>(element.size());
  data.append(reinterpret_cast<const char*>(&length), sizeof length).append(element);
}

/// Removes the first element from `data` and returns it; nothing if `data` holds no whole element.
inline std::optional<std::string_view> take_string_element(std::string_view& data) {
  std::uint32_t length = 0;
  if (data.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, data.data(), sizeof length);
  if (data.size() - sizeof length < length) return std::nullopt;
  const std::string_view element = data.substr(sizeof length, length);
  data.remove_prefix(sizeof length + length);
  return element;
}

}  // namespace despina
