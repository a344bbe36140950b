#pragma once

#include <string>
#include <vector>

#include "cli/flag_parser.h"

namespace despina::cli {

/// The flags of `tritonserver` that despina does not act on. Each is accepted, with a line in `notices`,
/// unless ignoring its value would serve other models or leave the server less protected than was asked.
std::vector<Flag> inert_flags(std::vector<std::string>& notices);

}  // namespace despina::cli
