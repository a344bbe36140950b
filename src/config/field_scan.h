#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/source_map.h"

namespace despina::config {

/// How deep blocks may nest. The schema itself needs 7 levels.
inline constexpr int max_nesting = 32;

struct Mistake {
  int line;
  std::string text;
};

/// Records the line of every field in `text`, and returns the first hundred names and values that the schema
/// does not have. Takes any text: where the syntax is broken, what it finds after the break means nothing.
///
/// Protobuf's parser can do neither job: it keeps one location for a whole `[...]` list, and stops at the
/// first unknown name.
std::vector<Mistake> scan_fields(std::string_view text, SourceMap& source);

}  // namespace despina::config
