#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "config/model_config.h"
#include "repository/options.h"

namespace despina::repository {

struct ModelLocation {
  std::string name;
  std::filesystem::path path;  ///< Its folder, or the file that is the whole model.
  bool ambiguous = false;      ///< Another repository has a model of this name.
};

/// Every model that `options` name, sorted by name and each name once.
Result<std::vector<ModelLocation>> find_models(const Options& options);

/// Whether `folder` is one model's folder, as against a repository.
bool is_model_folder(const std::filesystem::path& folder);

struct VersionChoice {
  std::vector<std::int64_t> versions;  ///< Ascending, and not empty.
  std::vector<std::string> warnings;
};

Result<VersionChoice> choose_versions(const std::filesystem::path& model_folder,
                                      const config::VersionPolicy& policy);

}  // namespace despina::repository
