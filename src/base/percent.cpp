#include "base/percent.h"

#include <charconv>

namespace despina {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%' && at + 2 < text.size()) {
      const char* digits = &text[at + 1];
      if (unsigned char code = 0; std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) {
        byte = code;
        at += 2;
      }
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace despina
