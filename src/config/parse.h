#pragma once

#include <filesystem>
#include <string_view>

#include "base/result.h"
#include "config/document.h"

namespace despina::config {

/// A config file as it is written. Fails on its encoding, its syntax or a name that the schema lacks.
Result<Document> parse_config_file(const std::filesystem::path& file);

/// The same for the protobuf JSON that a load request carries.
Result<Document> parse_config_json(std::string_view json);

}  // namespace despina::config
