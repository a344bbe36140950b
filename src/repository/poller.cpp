#include "repository/poller.h"

#include <algorithm>
#include <condition_variable>
#include <utility>

namespace despina::repository {
namespace {

constexpr Duration longest_settling_time = std::chrono::seconds(2);

/// Gives false if `stop` came first.
bool sleep_for(Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
}

Result<ByModel<Sight>> look(const Options& options) {
  ByModel<Sight> sights;
  for (auto& [id, location] : TRY(find_models(options))) {
    Survey files = TRY(survey(location.path));
    sights.emplace(id, Sight{std::move(location), std::move(files)});
  }
  return sights;
}

/// A copy that has stalled stands still too. Temporary names count only once it is known that they are new.
Result<> check_copied(const Watch::Model& model, bool heed_names) {
  const auto& [location, files] = model.seen.value();
  for (const std::string& path : changed_paths(model.settled, files)) {
    const std::filesystem::path file = path.empty() ? location.path : location.path / path;
    if (heed_names && files.contains(path) && has_temporary_name(path)) {
      return fail(Code::unavailable, "{} looks like an unfinished copy; remove it if it is not",
                  file.string());
    }
    if (is_being_written(file)) return fail(Code::unavailable, "{} is still open for writing", file.string());
  }
  return {};
}

}  // namespace

Poller::Poller(Builder& builder, Catalog& catalog)
    : builder_(builder),
      catalog_(catalog),
      options_(builder.options()),
      settling_time_(std::min(options_.poll_period, longest_settling_time)),
      watch_({.for_change = settling_time_, .for_absence = options_.poll_period}) {}

Result<bool> Poller::start(const std::stop_token& stop) {
  // A model may write into its own folder when it first loads, so it gets a second try.
  for (int round = 0; round < 2; ++round) {
    TRY(scan());
    ModelIds ready;
    for (const auto& [id, model] : watch_.models()) {
      if (!model.pending || !model.seen) continue;
      if (const Result<> copied = check_copied(model, /*heed_names=*/false)) {
        ready.insert(id);
      } else {
        if (round == 0) builder_.log().write(telemetry::Level::error, copied.error().message);
        catalog_.want(id, nullptr, /*named=*/true);
        catalog_.mark_failed(id, {copied.error()});
      }
    }
    load(ready, stop);
    if (std::ranges::none_of(std::views::values(watch_.models()), &Watch::Model::pending)) break;
  }
  return std::ranges::all_of(catalog_.standings() | std::views::values, &Standing::serving);
}

void Poller::run(const std::stop_token& stop) {
  const auto pause = [this] {
    const bool is_waiting = std::ranges::any_of(std::views::values(watch_.models()), &Watch::Model::pending);
    return is_waiting ? settling_time_ : options_.poll_period;
  };
  while (sleep_for(pause(), stop)) poll(stop);
}

Result<std::vector<ModelId>> Poller::scan() {
  ByModel<Sight> sights = TRY(look(options_));
  // A link may have been swapped halfway through, and the models behind it must fall due together.
  if (watch_.is_news(sights)) sights = TRY(look(options_));
  return watch_.observe(std::move(sights), Clock::now());
}

void Poller::poll(const std::stop_token& stop) {
  const std::set<std::string> logged = std::exchange(obstacles_, {});
  const auto note = [&](const std::string& obstacle) {
    obstacles_.insert(obstacle);
    if (!logged.contains(obstacle)) builder_.log().write(telemetry::Level::warning, obstacle);
  };
  const auto due = scan();
  if (!due) {
    watch_.interrupt();
    return note("the models stay as they are until the repositories can be read: " + due.error().message);
  }

  ModelIds changed;
  ModelIds gone;
  for (const ModelId& id : *due) {
    const Watch::Model& model = watch_.models().at(id);
    if (!model.seen) {
      gone.insert(id);
    } else if (const Result<> copied = check_copied(model, /*heed_names=*/true)) {
      changed.insert(id);
    } else {
      note(std::format("'{}' waits: {}", id.name, copied.error().message));
    }
  }

  // Loads come first, as an ensemble may be moving off a step that has gone.
  if (!changed.empty()) load(changed, stop);
  if (gone.empty()) return;
  const ModelIds relatives = related(graph_of(catalog_.standings(), {}), gone);
  take_out(catalog_, gone, Catalog::Absence::removed);
  for (const ModelId& id : gone) watch_.settle(id);
  load(unwired_among(relatives), stop);
}

/// Related models that were held back, or did not fit, get another try along with `models`.
void Poller::load(const ModelIds& models, const std::stop_token& stop) {
  Readings changed = read(models);
  ModelIds others = related(graph_of(catalog_.standings(), changed), models);
  std::erase_if(others, [&](const ModelId& id) { return models.contains(id); });
  Readings together = read(unwired_among(others));
  together.insert_range(changed);
  const Failures failures = attempt(together, stop);
  if (together.size() == changed.size()) return;

  // An old fault must not hold back every later release.
  std::erase_if(changed, [&](const auto& reading) {
    const auto failure = failures.find(reading.first);
    return failure == failures.end() || failure->second.kind != Failure::Kind::unwired;
  });
  attempt(changed, stop);
}

Readings Poller::read(const ModelIds& models) {
  Readings readings;
  for (const ModelId& id : models) {
    const auto& [location, files] = watch_.models().at(id).seen.value();
    readings.emplace(id, read_model(builder_.loader(), {location, files}));
    watch_.settle(id);
  }
  return readings;
}

Failures Poller::attempt(const Readings& readings, const std::stop_token& stop) {
  Failures failures = roll_out(builder_, catalog_, readings, stop);
  for (const auto& [id, failure] : failures) {
    if (failure.error.code == Code::cancelled && readings.contains(id)) watch_.disturb(id);
  }
  return failures;
}

/// Those whose last load failed because of another model, and whose files have not changed since.
ModelIds Poller::unwired_among(const ModelIds& models) const {
  ModelIds unwired;
  for (const auto& [id, standing] : catalog_.standings()) {
    const bool is_unwired = standing.failure && standing.failure->kind == Failure::Kind::unwired;
    if (is_unwired && models.contains(id) && !watch_.models().at(id).pending) unwired.insert(id);
  }
  return unwired;
}

}  // namespace despina::repository
