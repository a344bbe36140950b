#pragma once

#include <filesystem>

#include "base/result.h"
#include "config/document.h"

namespace despina::config {

/// A config file as it is written. Fails on its encoding, its syntax or a name that the schema lacks.
Result<Document> parse_config_file(const std::filesystem::path& file);

}  // namespace despina::config
