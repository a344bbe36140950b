#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace despina::cli {

struct Flag {
  using Action = std::function<Result<>(std::string_view value)>;

  std::string name;        ///< Without its dashes.
  std::string_view value;  ///< What to call its value in the help. Empty if it takes none.
  std::string_view help;   ///< Empty to leave it out of the help.
  Action apply;
};

using Environment = std::function<const char*(const char* name)>;

/// Applies `arguments` by GNU rules, as `tritonserver` does, so any unambiguous prefix names a flag.
/// Then applies DESPINA_NAME for each flag that was not given. Returns the arguments that are no flags.
Result<std::vector<std::string>> parse_flags(std::span<const Flag> flags, std::vector<std::string> arguments,
                                             const Environment& environment);

std::string describe_flags(std::span<const Flag> flags);

Result<bool> parse_boolean(std::string_view text);

}  // namespace despina::cli
