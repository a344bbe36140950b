#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "base/result.h"

namespace despina {

/// The whole of a file. Fails with `not_found` if it cannot be read, or `too_large` past `limit` bytes.
Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit);

}  // namespace despina
