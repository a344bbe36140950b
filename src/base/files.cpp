#include "base/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace despina {

Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit) {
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

}  // namespace despina
