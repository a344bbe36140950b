#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/comparison.h"
#include "repository/model_id.h"

// What to load, keep, rebuild and unload. These are pure functions of a snapshot.

namespace despina::repository {

/// A model that should be serving.
struct Node {
  ModelIds steps;  ///< Those that its config names. They may be missing from the graph.
  ModelIds holds;  ///< Those that it runs on now, if it serves.
  bool serving = false;
  bool named = false;  ///< It was asked for itself, and not only as a step.
};

using Graph = ByModel<Node>;

/// The model that `ensemble` means by `step`: that of its own namespace, or else the only one of that name.
/// If there is none, the id is one that `graph` lacks.
Result<ModelId> resolve(const Graph& graph, const ModelId& ensemble, const std::string& step);

/// `models`, and every model that a chain of ensembles and steps links to one of them.
ModelIds related(const Graph& graph, ModelIds models);

inline constexpr int max_ensemble_depth = 64;

/// Models that go live at one moment or not at all, each after its steps.
using Move = std::vector<ModelId>;

struct LoadPlan {
  std::vector<Move> moves;  ///< A step that is not in its ensemble's move is in an earlier one.
  ByModel<Error> refused;   ///< Ensembles that contain themselves or nest too deep. They are in `moves` too.
};

/// Loads `changed` and the ensembles above them. An ensemble that serves moves together with its steps.
LoadPlan plan_loads(const Graph& graph, const ModelIds& changed);

struct UnloadPlan {
  std::vector<ModelId> order;  ///< What stops serving, each before its steps.
  ModelIds dismissed;          ///< These leave the graph. The others come back when their steps do.
};

/// With `with_steps`, the steps that were loaded only for `models` go too.
UnloadPlan plan_unloads(const Graph& graph, const ModelIds& models, bool with_steps);

enum class Action {
  keep,
  load,     ///< No copy of it serves.
  renew,    ///< Load it again, though it is the same model, and so keep its statistics.
  rebuild,  ///< Load it again.
};

/// What to do for each `chosen` version. `paths` are those that changed within the model's folder.
std::map<std::int64_t, Action> plan_versions(std::span<const std::int64_t> serving,
                                             std::span<const std::int64_t> chosen, config::Difference config,
                                             std::span<const std::string> paths);

}  // namespace despina::repository
