#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "repository/options.h"
#include "telemetry/logger.h"

namespace despina::repository {

struct Finding {
  std::string subject;  ///< A model's name, or a path.
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
};

/// Checks a repository, a model's folder, a model file or a lone `.pbtxt` file, and stores nothing.
/// Gives one finding for each model. The models named in `options` are ignored.
std::vector<Finding> check(const std::filesystem::path& path, Options options, const telemetry::Logger& log);

}  // namespace despina::repository
