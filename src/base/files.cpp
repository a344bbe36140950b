#include "base/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace despina {

namespace fs = std::filesystem;

Result<std::string> read_file(const fs::path& path, std::size_t limit) {
  const auto unreadable = [&] {
    return fail(Code::not_found, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return unreadable();

  // In pieces, because files under /proc and /sys do not tell their size.
  std::string content;
  std::array<char, 16384> piece{};
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    content.append(piece.data(), count);
    if (content.size() > limit) {
      return fail(Code::too_large, "{} is larger than the limit of {} bytes", path.string(), limit);
    }
  }
  if (std::ferror(file.get()) != 0) return unreadable();
  return content;
}

Result<std::vector<fs::path>> subfolders_of(const fs::path& folder) {
  std::vector<fs::path> subfolders;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    std::error_code ignored;
    const bool hidden = entry->path().filename().native().starts_with('.');
    if (!hidden && entry->is_directory(ignored)) subfolders.push_back(entry->path());
  }
  if (error) return fail(Code::not_found, "cannot read {}: {}", folder.string(), error.message());
  std::ranges::sort(subfolders);
  return subfolders;
}

fs::path with_own_name(const fs::path& path) {
  std::error_code ignored;
  return (absolute(path, ignored) / "").lexically_normal().parent_path();
}

}  // namespace despina
