#include "config/problems.h"

#include <vector>

#include <utf8_validity.h>

#include "base/text.h"

namespace despina::config {
namespace {

constexpr std::size_t max_shown_problems = 100;
constexpr std::size_t max_line_bytes = 2000;

void append_escaped(std::string& line, std::string_view text) {
  while (!text.empty()) {
    const std::size_t valid = utf8_range::SpanStructurallyValid(text);
    const std::string_view piece = text.substr(0, valid + 1);
    for (std::size_t at = 0; at < piece.size(); ++at) {
      const auto byte = static_cast<unsigned char>(piece[at]);
      if (at == valid || byte < 0x20 || byte == 0x7F) {
        line += std::format("\\x{:02x}", byte);
      } else {
        line += piece[at];
      }
    }
    text.remove_prefix(piece.size());
  }
}

}  // namespace

std::string as_one_line(std::string_view text) {
  std::string line;
  if (text.size() > max_line_bytes) {
    append_escaped(line, text.substr(0, max_line_bytes / 2));
    line += " ... ";
    text = text.substr(text.size() - max_line_bytes / 2);
  }
  append_escaped(line, text);
  return line;
}

void Problems::add_formatted(int line, std::string_view text, std::format_args args) {
  if (++count_ <= max_shown_problems) shown_.emplace(line, std::vformat(text, args));
}

Result<> Problems::verdict() const {
  if (count_ == 0) return {};
  std::vector<std::string> lines;
  for (const auto& [line, text] : shown_) lines.push_back(as_one_line(source_.describe(line) + ": " + text));
  if (count_ > shown_.size()) lines.push_back(std::format("and {} more problems", count_ - shown_.size()));
  return fail(Code::invalid_argument, "{}", join(lines, "\n"));
}

}  // namespace despina::config
