#include "repository/layout.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.h"

namespace despina::repository {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

Result<std::vector<std::string>> subfolders(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with('.') && is_folder(entry->path())) names.push_back(std::move(name));
  }
  if (error) return fail(Code::not_found, "cannot read the folder {}: {}", folder.string(), error.message());
  return names;
}

std::optional<std::int64_t> version_of(const std::string& folder_name) {
  const auto number = parse_number<std::int64_t>(folder_name);
  return number && *number >= 0 && std::to_string(*number) == folder_name ? number : std::nullopt;
}

/// Absolute, and ending in the name itself rather than in "/" or ".".
fs::path with_own_name(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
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
    for (const std::string& name : TRY(subfolders(repository))) add(name, repository / name);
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
  const auto names = subfolders(folder).value_or({});
  return std::ranges::any_of(names, [&](const std::string& name) {
    return version_of(name) && !fs::exists(folder / name / "config.pbtxt", ignored);
  });
}

Result<VersionChoice> choose_versions(const fs::path& model_folder, const config::VersionPolicy& policy) {
  VersionChoice choice;
  std::vector<std::int64_t>& versions = choice.versions;
  for (const std::string& name : TRY(subfolders(model_folder))) {
    if (const auto version = version_of(name)) {
      versions.push_back(*version);
    } else if (name != "configs" && name != "warmup" && name != "initial_state" && name != "__pycache__") {
      choice.warnings.push_back(
          std::format("{}: skipped, since a version's name is a number with no leading zero",
                      (model_folder / name).string()));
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
