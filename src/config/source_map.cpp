#include "config/source_map.h"

namespace despina::config {

int SourceMap::line_of(const Place& place) const {
  std::string_view path = place.path();
  while (true) {
    if (const auto found = lines_.find(path); found != lines_.end()) return found->second;
    const std::size_t last_step = path.find_last_of(".[");
    if (last_step == std::string_view::npos) return 1;
    path = path.substr(0, last_step);
  }
}

std::string SourceMap::describe(int line) const {
  return is_config_file_ ? origin_.string() + ':' + std::to_string(line) : origin_.string();
}

}  // namespace despina::config
