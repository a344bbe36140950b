#pragma once

#include <stop_token>

#include "repository/builder.h"
#include "repository/reading.h"

namespace despina::repository {

using Failures = ByModel<Failure>;

/// Loads what differs in `readings` beside what serves, rebuilds the ensembles above it, and moves traffic
/// over. Where a part fails, what served goes on serving. Gives the models that did not go live, and why.
/// Requires: nothing else changes the models that are related to these.
Failures roll_out(Builder& builder, Catalog& catalog, const Readings& readings, const std::stop_token& stop);

/// Takes `models` out of service, with the ensembles above them. The same is required.
void take_out(Catalog& catalog, const ModelIds& models, Catalog::Absence absence, bool with_steps = false);

}  // namespace despina::repository
