#include "repository/check.h"

#include <algorithm>

#include "base/text.h"
#include "repository/loader.h"

namespace despina::repository {
namespace {

class NoModels final : public Dispatcher {
  void submit(std::span<RequestPtr> requests, CallerThread /*thread*/) override {
    for (RequestPtr& request : requests) {
      refuse(*request, {Code::unavailable, "no model runs during a check"});
    }
  }
};

Finding check_model(const Loader& loader, const ModelLocation& location) {
  auto candidate = loader.read(location);
  if (!candidate) return {location.name, {candidate.error().message}};
  Finding finding{.subject = location.name, .warnings = candidate->warnings};
  for (const std::int64_t version : candidate->versions) {
    const auto loaded = loader.load(*candidate, version);
    if (loaded || std::ranges::contains(finding.problems, loaded.error().message)) continue;
    finding.problems.push_back(loaded.error().message);
  }
  return finding;
}

}  // namespace

std::vector<Finding> check(const std::filesystem::path& path, Options options, const telemetry::Logger& log) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (!is_folder && equal_ignoring_case(path.extension().native(), ".pbtxt")) {
    const auto checked = config::check_config_file(path);
    return {checked ? Finding{path} : Finding{path, {checked.error().message}}};
  }

  options.repositories.clear();
  options.lone_models.clear();
  add_path(options, path);
  const auto models = find_models(options);
  if (!models) return {{path, {models.error().message}}};
  if (models->empty()) {
    return {{.subject = path, .warnings = {std::format("{}: {}", path.string(), no_models_advice)}}};
  }

  NoModels dispatcher;
  const Loader loader(options, {log, dispatcher}, /*cores=*/1, Loader::Purpose::inspect);
  std::vector<Finding> findings;
  for (const ModelLocation& location : *models) findings.push_back(check_model(loader, location));
  return findings;
}

}  // namespace despina::repository
