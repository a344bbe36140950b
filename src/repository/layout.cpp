#include "repository/layout.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/files.h"
#include "base/text.h"

namespace despina::repository {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::optional<std::int64_t> version_of(const std::string& folder_name) {
  const auto number = parse_number<std::int64_t>(folder_name);
  return number && *number >= 0 && std::to_string(*number) == folder_name ? number : std::nullopt;
}

}  // namespace

Result<std::vector<ModelLocation>> find_models(const Options& options) {
  std::map<std::string, ModelLocation> found;
  const auto add = [&](const std::string& name, const fs::path& path) {
    ModelLocation& location = found.try_emplace(name, name, path).first->second;
    location.ambiguous = location.ambiguous || with_own_name(location.path) != with_own_name(path);
  };
  for (const fs::path& repository : options.repositories) {
    if (repository.native().contains("://")) {
      return fail(Code::unsupported,
                  "{}: cloud storage is not supported; copy the repository to a local folder",
                  repository.string());
    }
    for (const fs::path& folder : TRY(subfolders_of(repository))) add(folder.filename(), folder);
  }
  for (const fs::path& given : options.lone_models) {
    const fs::path path = with_own_name(given);
    if (std::error_code ignored; !fs::exists(path, ignored)) {
      return fail(Code::not_found, "{} does not exist", given.string());
    }
    add(is_folder(path) ? path.filename() : path.stem(), path);
  }

  std::vector<ModelLocation> models;
  for (auto& [name, location] : found) models.push_back(std::move(location));
  return models;
}

bool is_model_folder(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(folder / "config.pbtxt", ignored)) return true;
  return std::ranges::any_of(subfolders_of(folder).value_or({}), [&](const fs::path& subfolder) {
    return version_of(subfolder.filename()) && !fs::exists(subfolder / "config.pbtxt", ignored);
  });
}

Result<VersionChoice> choose_versions(const fs::path& model_folder, const config::VersionPolicy& policy) {
  VersionChoice choice;
  std::vector<std::int64_t>& versions = choice.versions;
  for (const fs::path& subfolder : TRY(subfolders_of(model_folder))) {
    const std::string name = subfolder.filename();
    if (const auto version = version_of(name)) {
      versions.push_back(*version);
    } else if (name != "configs" && name != "warmup" && name != "initial_state" && name != "__pycache__") {
      choice.warnings.push_back(std::format(
          "{}: skipped, since a version's name is a number with no leading zero", subfolder.string()));
    }
  }
  std::ranges::sort(versions);
  const bool has_any = !versions.empty();

  using enum config::VersionPolicy::Kind;
  if (policy.kind == latest && versions.size() > policy.latest_count) {
    versions.erase(versions.begin(), versions.end() - static_cast<std::ptrdiff_t>(policy.latest_count));
  } else if (policy.kind == specific) {
    std::erase_if(versions,
                  [&](std::int64_t version) { return !std::ranges::contains(policy.versions, version); });
    for (const std::int64_t version : policy.versions) {
      if (std::ranges::binary_search(versions, version)) continue;
      choice.warnings.push_back(std::format("{}: version_policy lists version {}, which has no folder",
                                            model_folder.string(), version));
    }
  }
  if (!versions.empty()) return choice;
  return fail(Code::invalid_argument,
              "{}: at least one version must be available under the version policy; {}",
              model_folder.string(),
              has_any ? "make version_policy select one of the numbered folders"
                      : "put the model's file in a folder named 1");
}

}  // namespace despina::repository
