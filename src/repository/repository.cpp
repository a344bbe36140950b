#include "repository/repository.h"

#include <atomic>
#include <mutex>
#include <ranges>
#include <thread>
#include <utility>

#include "config/ensemble.h"
#include "ensemble/assemble.h"
#include "model/commons.h"
#include "model/fresh_stats.h"
#include "model/serve_engine.h"

namespace despina::repository {

using telemetry::Level;

Repository::Repository(Options options, telemetry::MetricsOptions metrics, model::Commons& commons,
                       engine::Services services)
    : options_(std::move(options)),
      metrics_(metrics),
      commons_(commons),
      log_(services.log),
      loader_(options_, services, commons.executor.cores(), Loader::Purpose::serve) {}

void Repository::unload_all() {
  for (const ModelPtr& model : std::exchange(load_order_, {}) | std::views::reverse) {
    model->close();
    log_.write(Level::info,
               std::format("successfully unloaded '{}' version {}", model->config().name, model->version()));
  }
  const std::scoped_lock lock(mutex_);
  entries_.clear();
}

Result<> Repository::load_all(const std::stop_token& stop) {
  const std::vector<ModelLocation> models = TRY(find_models(options_));
  if (models.empty()) log_.write(Level::warning, no_models_advice);
  for (const ModelLocation& location : models) publish(location.name, {});

  std::map<std::string, std::vector<config::StepModel>> steps;
  for (const ModelLocation& location : models) {
    if (const auto candidate = loader_.read(location))
      steps[location.name] = config::step_models(candidate->config);
  }
  // In waves, each of the models whose steps came before. What is left at the end is in a cycle.
  for (std::vector<ModelLocation> left = models; !left.empty();) {
    const auto waits = [&](const ModelLocation& location) {
      return std::ranges::any_of(steps[location.name], [&](const config::StepModel& step) {
        return std::ranges::contains(left, step.name, &ModelLocation::name);
      });
    };
    std::vector<ModelLocation> wave;
    std::vector<ModelLocation> later;
    for (const ModelLocation& location : left) (waits(location) ? later : wave).push_back(location);
    if (wave.empty()) wave.swap(later);
    load_wave(wave, stop);
    left = std::move(later);
  }
  return {};
}

void Repository::load_wave(const std::vector<ModelLocation>& models, const std::stop_token& stop) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> loaders(std::min<std::size_t>(options_.load_threads, models.size()));
  for (std::jthread& loader : loaders) {
    loader = std::jthread([&] {
      for (std::size_t index = next++; index < models.size() && !stop.stop_requested(); index = next++) {
        load_model(models[index]);
      }
    });
  }
}

void Repository::load_model(const ModelLocation& location) {
  const std::string& name = location.name;
  const auto reason_of = [](const Error& error) {
    return std::format("{}: {}", to_string(error.code), error.message);
  };
  const auto candidate = loader_.read(location);
  if (!candidate) {
    log_.write(Level::error,
               std::format("Poll failed for model directory '{}': {}", name, candidate.error().message));
    return publish(name, {State::unavailable, reason_of(candidate.error())});
  }
  for (const std::string& warning : candidate->warnings) log_.write(Level::warning, warning);

  Entry entry;
  for (const std::int64_t version : candidate->versions) entry.versions[version] = nullptr;
  publish(name, entry);

  for (auto& [version, model] : entry.versions) {
    log_.write(Level::info, std::format("loading: {}:{}", name, version));
    auto loaded = load_version(*candidate, version);
    if (!loaded) {
      entry.state = State::unavailable;
      entry.reason = reason_of(loaded.error());
      log_.write(Level::error,
                 std::format("failed to load '{}' version {}: {}", name, version, entry.reason));
      for (ModelPtr& sibling : std::views::values(entry.versions)) sibling = nullptr;
      return publish(name, std::move(entry));
    }
    model = *std::move(loaded);
  }
  entry.state = State::ready;
  publish(name, std::move(entry));
  log_.write(Level::info, std::format("successfully loaded '{}'", name));
}

Result<ModelPtr> Repository::load_version(const Candidate& candidate, std::int64_t version) const {
  const TimePoint started = Clock::now();
  if (candidate.config.is_ensemble()) {
    std::vector<ModelPtr> steps;
    std::vector<const config::ModelConfig*> configs;
    for (const config::StepModel& step : config::step_models(candidate.config)) {
      const std::string context =
          std::format("ensemble '{}' depends on '{}' which is not ready: ", candidate.config.name, step.name);
      steps.push_back(TRY(find(step.name, step.version).transform_error(prefixed(context))));
      configs.push_back(&steps.back()->config());
    }
    config::ModelConfig config = TRY(config::complete_ensemble(candidate.config, configs));
    const auto stats = model::fresh_stats(config, metrics_);
    return ensemble::assemble(
        {.config = std::move(config), .version = version, .folder = candidate.location.path, .stats = stats},
        std::move(steps), commons_);
  }
  auto [config, engine] = TRY(loader_.load(candidate, version));
  const auto stats = model::fresh_stats(config, metrics_);
  model::Identity identity{
      .config = std::move(config), .version = version, .folder = candidate.location.path, .stats = stats};
  ModelPtr model = TRY(model::serve_engine(std::move(identity), std::move(engine), commons_));
  stats->record_load(Clock::now() - started);
  return model;
}

void Repository::publish(const std::string& name, Entry entry) {
  const std::scoped_lock lock(mutex_);
  if (entry.state == State::ready) load_order_.append_range(std::views::values(entry.versions));
  entries_[name] = std::move(entry);
}

Result<ModelPtr> Repository::find(std::string_view name, std::optional<std::int64_t> version) const {
  const auto unknown = [&](Code code, const std::string& why) {
    return fail(code, "Request for unknown model: '{}' {}", name, why);
  };
  const std::shared_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return unknown(Code::not_found, "is not found");
  const Entry& entry = found->second;
  if (entry.state == State::loading) return fail(Code::unavailable, "model '{}' is still loading", name);

  // The reason for a failure names the server's files, so it stays in the log.
  if (entry.versions.empty()) return unknown(Code::not_found, "is not found: it failed to load");
  if (!version) {
    if (entry.state == State::ready) return entry.versions.rbegin()->second;
    return unknown(Code::not_found, "has no available versions");
  }
  const auto chosen = entry.versions.find(*version);
  if (chosen == entry.versions.end()) {
    return unknown(Code::not_found, std::format("version {} is not found", *version));
  }
  if (entry.state == State::ready) return chosen->second;
  return unknown(Code::unavailable, std::format("version {} is not at ready state", *version));
}

std::vector<ModelPtr> Repository::ready_versions(std::string_view name) const {
  const std::shared_lock lock(mutex_);
  const auto [first, last] =
      name.empty() ? std::pair(entries_.begin(), entries_.end()) : entries_.equal_range(name);
  std::vector<ModelPtr> models;
  for (const Entry& entry : std::ranges::subrange(first, last) | std::views::values) {
    if (entry.state == State::ready) models.append_range(std::views::values(entry.versions));
  }
  return models;
}

std::vector<VersionStatus> Repository::statuses() const {
  const std::shared_lock lock(mutex_);
  std::vector<VersionStatus> all;
  for (const auto& [name, entry] : entries_) {
    if (entry.versions.empty()) all.push_back({name, std::nullopt, entry.state, entry.reason});
    for (const std::int64_t version : std::views::keys(entry.versions)) {
      all.push_back({name, version, entry.state, entry.reason});
    }
  }
  return all;
}

bool Repository::all_ready() const {
  const std::shared_lock lock(mutex_);
  return std::ranges::all_of(std::views::values(entries_),
                             [](const Entry& entry) { return entry.state == State::ready; });
}

}  // namespace despina::repository
