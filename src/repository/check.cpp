#include "repository/check.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "config/ensemble.h"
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

/// Checks each model once, and an ensemble's steps before it.
class Checker {
 public:
  Checker(const Loader& loader, std::vector<ModelLocation> neighbours)
      : loader_(loader), neighbours_(std::move(neighbours)) {}

  struct Checked {
    Finding finding;
    std::map<std::int64_t, config::ModelConfig> configs;
  };

  const Checked& check(const ModelLocation& location) {
    const auto [place, is_new] = checked_.try_emplace(location.name);
    Checked& checked = place->second;
    if (!is_new) return checked;
    const auto candidate = loader_.read(location);
    if (!candidate) return checked = {{location.name, {candidate.error().message}}};
    checked.finding = {.subject = location.name, .warnings = candidate->warnings};
    for (const std::int64_t version : candidate->versions) {
      auto config = complete(*candidate, version);
      if (config) {
        checked.configs.emplace(version, *std::move(config));
      } else if (!std::ranges::contains(checked.finding.problems, config.error().message)) {
        checked.finding.problems.push_back(config.error().message);
      }
    }
    return checked;
  }

 private:
  Result<config::ModelConfig> complete(const Candidate& candidate, std::int64_t version) {
    if (!candidate.config.is_ensemble()) return TRY(loader_.load(candidate, version)).config;
    std::vector<const config::ModelConfig*> steps;
    for (const config::StepModel& step : config::step_models(candidate.config)) {
      const auto location = std::ranges::find(neighbours_, step.name, &ModelLocation::name);
      const auto* configs = location == neighbours_.end() ? nullptr : &check(*location).configs;
      if (configs == nullptr || configs->empty() || (step.version && !configs->contains(*step.version))) {
        return fail(Code::invalid_argument, "ensemble '{}' depends on '{}' which is not ready",
                    candidate.config.name, step.name);
      }
      steps.push_back(step.version ? &configs->at(*step.version) : &configs->rbegin()->second);
    }
    return config::complete_ensemble(candidate.config, steps);
  }

  const Loader& loader_;
  std::vector<ModelLocation> neighbours_;
  std::map<std::string, Checked> checked_;
};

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
  const Options siblings{.repositories = {with_own_name(path).parent_path()}};
  Checker checker(loader, options.lone_models.empty() ? *models : find_models(siblings).value_or({}));
  for (const ModelLocation& location : *models) findings.push_back(checker.check(location).finding);
  return findings;
}

}  // namespace despina::repository
