#pragma once

#include <expected>

#include "repository/catalog.h"
#include "repository/loader.h"
#include "repository/plan.h"

namespace despina::repository {

/// A model as it has just been read, in order to load it.
struct Reading {
  std::expected<CandidatePtr, Failure> candidate;
  bool named = true;  ///< False if it was read only for the sake of another model.
};

using Readings = ByModel<Reading>;

Reading read_model(const Loader& loader, const Source& source);

/// For a source whose files are taken as they are now.
Reading survey_and_read(const Loader& loader, Source source);

/// Fails with `cancelled`, and only so, if the repositories are polled and the files are no longer as
/// surveyed.
Result<> check_unchanged(const Options& options, const Source& source);

/// Where in `listing` the steps of `ensemble` may be: in its own namespace, or else in any.
std::vector<const ModelLocation*> step_locations(const ModelId& ensemble, const Reading& reading,
                                                 const Listing& listing);

/// The models that should be serving, with `readings` in the place of what was known of them.
Graph graph_of(const ByModel<Standing>& standings, const Readings& readings);

/// What to do for each version of `candidate`, given what serves.
std::map<std::int64_t, Action> actions_for(const Candidate& candidate, const Standing& standing);

/// Whether `standing` already serves all that `candidate` would, and no more.
bool is_up_to_date(const Candidate& candidate, const Standing& standing);

/// "ensemble 'E' depends on 'S' which " and then `what`.
std::unexpected<Error> step_fault(const ModelId& ensemble, std::string_view step, std::string_view what);

}  // namespace despina::repository
