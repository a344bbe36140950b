#include "cli/installation.h"

#include <cstdlib>

namespace despina::cli {

namespace fs = std::filesystem;

fs::path library_folder() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/despina";
}

std::optional<fs::path> user_cache_folder() {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "despina"}, {"HOME", ".cache/despina"}}) {
    const char* base = std::getenv(variable);
    if (base != nullptr && *base == '/') return fs::path(base) / below;
  }
  return std::nullopt;
}

}  // namespace despina::cli
