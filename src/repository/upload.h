#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "base/result.h"

namespace despina::repository {

/// The files of a load request, as a model's folder that only this user can read and that goes with this.
class Upload {
 public:
  using Files = std::map<std::string, std::string>;  ///< Contents by relative path.

  static constexpr std::size_t max_files = 10'000;
  static constexpr std::size_t max_path_bytes = 1024;

  /// Requires: `model` is a valid name for a model.
  static Result<std::shared_ptr<const Upload>> write(const std::string& model, const Files& files);

  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  const std::filesystem::path& folder() const { return folder_; }

 private:
  explicit Upload(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;  // Alone in a temporary folder.
};

}  // namespace despina::repository
