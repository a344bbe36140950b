#include "repository/reading.h"

#include <algorithm>

#include "config/ensemble.h"
#include "config/read.h"

namespace despina::repository {

Reading read_model(const Loader& loader, const Source& source) {
  Result<Candidate> candidate = loader.read(source);
  if (candidate) return {std::make_shared<const Candidate>(*std::move(candidate))};

  const Options& options = loader.options();
  const bool is_readable = source.location.namesake.empty() &&
                           config::is_well_formed(source.location.path, options.reading, source.config_json);
  return {std::unexpected(Failure{check_unchanged(options, source).error_or(std::move(candidate).error()),
                                  is_readable ? Failure::Kind::broken : Failure::Kind::unreadable})};
}

Reading survey_and_read(const Loader& loader, Source source) {
  Result<Survey> files = survey(source.location.path);
  if (!files) return {std::unexpected(Failure{std::move(files).error()})};
  source.files = *std::move(files);
  return read_model(loader, source);
}

Result<> check_unchanged(const Options& options, const Source& source) {
  if (!options.polls() || survey(source.location.path) == source.files) return {};
  return fail(Code::cancelled, "{} changed while it was loading, so it will be loaded once it stands still",
              source.location.path.string());
}

std::vector<const ModelLocation*> step_locations(const ModelId& ensemble, const Reading& reading,
                                                 const Listing& listing) {
  std::vector<const ModelLocation*> found;
  if (!reading.candidate) return found;
  for (const config::StepModel& step : config::step_models((*reading.candidate)->config)) {
    const ModelId own{step.name, ensemble.name_space};
    for (const auto& [id, location] : named(listing, step.name)) {
      if (id == own || !listing.contains(own)) found.push_back(&location);
    }
  }
  return found;
}

Graph graph_of(const ByModel<Standing>& standings, const Readings& readings) {
  Graph graph;
  ByModel<CandidatePtr> candidates;
  for (const auto& [id, standing] : standings) {
    graph[id] = {.holds = standing.holds, .serving = standing.serving, .named = standing.named};
    if (standing.candidate) candidates[id] = standing.candidate;
  }
  for (const auto& [id, reading] : readings) {
    graph[id].named |= reading.named;
    if (reading.candidate) candidates[id] = *reading.candidate;
  }
  for (const auto& [id, candidate] : candidates) {
    for (const config::StepModel& step : config::step_models(candidate->config)) {
      graph[id].steps.insert(resolve(graph, id, step.name).value_or(ModelId{step.name, id.name_space}));
    }
  }
  return graph;
}

std::map<std::int64_t, Action> actions_for(const Candidate& candidate, const Standing& standing) {
  if (!standing.serving) return plan_versions({}, candidate.versions, config::Difference::more, {});
  const Candidate& old = *standing.candidate;
  const bool has_moved = old.source.location.path != candidate.source.location.path;
  auto actions =
      plan_versions(old.versions, candidate.versions,
                    has_moved ? config::Difference::more : config::compare(old.config, candidate.config),
                    changed_paths(old.source.files, candidate.source.files));

  // Open sequences pass only from a copy that leaves to one that is fresh. If a copy that stays had an heir,
  // the two could not tell their sequences of one id apart.
  if (candidate.config.sequence_batching && old.versions.back() != candidate.versions.back()) {
    for (auto& [version, action] : actions) {
      const bool is_highest = version == old.versions.back() || version == candidate.versions.back();
      if (is_highest && action == Action::keep) action = Action::renew;
    }
  }
  return actions;
}

bool is_up_to_date(const Candidate& candidate, const Standing& standing) {
  return standing.serving && standing.candidate->versions == candidate.versions &&
         std::ranges::all_of(std::views::values(actions_for(candidate, standing)),
                             [](Action action) { return action == Action::keep; });
}

std::unexpected<Error> step_fault(const ModelId& ensemble, std::string_view step, std::string_view what) {
  return fail(Code::invalid_argument, "ensemble '{}' depends on '{}' which {}", ensemble.name, step, what);
}

}  // namespace despina::repository
