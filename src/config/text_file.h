#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "base/result.h"

namespace despina::config {

/// The text of a file that a person edits, with no byte order mark and "\n" at each line's end.
/// Refuses UTF-16, more than `limit` bytes, and whatever is not a regular file.
Result<std::string> read_text_file(const std::filesystem::path& file, std::size_t limit);

}  // namespace despina::config
