#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"

namespace despina {

/// The whole of a file. Fails with `not_found` if it cannot be read, or `too_large` past `limit` bytes.
Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit);

/// The folders in `folder`, sorted, less those whose name starts with a dot: editors, version control and
/// `despina pull` keep their own things there.
Result<std::vector<std::filesystem::path>> subfolders_of(const std::filesystem::path& folder);

/// `path` made absolute and ending in its own name, so that "m", "m/" and "m/." are alike.
std::filesystem::path with_own_name(const std::filesystem::path& path);

}  // namespace despina
