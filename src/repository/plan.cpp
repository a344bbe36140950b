#include "repository/plan.h"

#include <algorithm>

#include "repository/layout.h"

namespace despina::repository {
namespace {

/// For each model, the models that it leads to.
using Links = ByModel<ModelIds>;

/// From each ensemble to its steps, those that it has and those that it is to get.
Links downward(const Graph& graph) {
  Links links;
  for (const auto& [id, node] : graph) {
    links[id] = node.steps;
    links[id].insert_range(node.holds);
  }
  return links;
}

/// Adds to `into` each of `links` the other way round.
Links reversed(const Links& links, Links into = {}) {
  for (const auto& [from, targets] : links) {
    for (const ModelId& to : targets) into[to].insert(from);
  }
  return into;
}

/// `found`, and all that `links` lead to from there.
ModelIds reach(const Links& links, ModelIds found) {
  for (std::vector open(std::from_range, found); !open.empty();) {
    const auto from = links.find(open.back());
    open.pop_back();
    if (from == links.end()) continue;
    for (const ModelId& to : from->second) {
      if (found.insert(to).second) open.push_back(to);
    }
  }
  return found;
}

/// All of a graph's models, each after those that one of its members lists, but for cycles.
class Ordering {
 public:
  Ordering(const Graph& graph, ModelIds Node::* below) : graph_(graph), below_(below) {
    for (const ModelId& id : std::views::keys(graph)) visit(id);
  }

  const std::vector<ModelId>& order() const { return order_; }
  const ByModel<Error>& faults() const { return faults_; }

 private:
  /// Gives the number of ensembles on the longest way down from `id`.
  int visit(const ModelId& id) {
    if (const auto known = depths_.find(id); known != depths_.end()) return known->second;
    const auto node = graph_.find(id);
    if (node == graph_.end()) return 0;
    if (const auto first = std::ranges::find(path_, id); first != path_.end()) {
      note_cycle({first, path_.end()});
      return 0;
    }

    int depth = 0;
    path_.push_back(id);
    for (const ModelId& step : node->second.*below_) depth = std::max(depth, visit(step) + 1);
    path_.pop_back();
    if (depth > max_ensemble_depth) {
      faults_.emplace(id, fail(Code::invalid_argument, "ensembles nest more than {} deep below '{}'",
                               max_ensemble_depth, id.name)
                              .error());
    }
    order_.push_back(id);
    return depths_[id] = depth;
  }

  void note_cycle(std::span<const ModelId> cycle) {
    std::string message = "circular dependency between ensembles: ";
    for (const ModelId& id : cycle) message += id.name + " -> ";
    message += cycle.front().name;
    for (const ModelId& id : cycle) faults_.try_emplace(id, Code::invalid_argument, message);
  }

  const Graph& graph_;
  ModelIds Node::* below_;
  std::vector<ModelId> path_;
  ByModel<int> depths_;
  std::vector<ModelId> order_;
  ByModel<Error> faults_;
};

/// Links, both ways, the changing models that have to go live together.
Links bonds(const Graph& graph, const ModelIds& changing) {
  // A plain model that does not serve yet replaces nothing, so it need not wait for its ensembles.
  const auto is_free = [&](const ModelId& id) {
    return !changing.contains(id) || (!graph.at(id).serving && graph.at(id).steps.empty());
  };
  Links links = downward(graph);
  for (ModelIds& steps : std::views::values(links)) std::erase_if(steps, is_free);

  ModelIds serving = changing;
  std::erase_if(serving, [&](const ModelId& id) { return !graph.at(id).serving; });
  const ModelIds bound = reach(links, serving);
  std::erase_if(links, [&](const auto& link) { return !bound.contains(link.first); });
  return reversed(links, links);
}

}  // namespace

Result<ModelId> resolve(const Graph& graph, const ModelId& ensemble, const std::string& step) {
  ModelId own{step, ensemble.name_space};
  const auto others = named(graph, step);
  if (graph.contains(own) || others.empty()) return own;
  if (std::ranges::distance(others) == 1) return others.front().first;
  return fail(Code::invalid_argument,
              "is ambiguous, being in several repositories but not in the ensemble's; put it there");
}

ModelIds related(const Graph& graph, ModelIds models) {
  const Links down = downward(graph);
  return reach(reversed(down, down), std::move(models));
}

LoadPlan plan_loads(const Graph& graph, const ModelIds& changed) {
  const ModelIds changing = reach(reversed(downward(graph)), changed);
  const Ordering ordering(graph, &Node::steps);
  const Links bound = bonds(graph, changing);

  LoadPlan plan;
  ByModel<std::size_t> move_of;
  for (const ModelId& id : ordering.order()) {
    if (!changing.contains(id)) continue;
    if (!move_of.contains(id)) {
      for (const ModelId& member : reach(bound, {id})) move_of[member] = plan.moves.size();
      plan.moves.emplace_back();
    }
    plan.moves[move_of[id]].push_back(id);
    if (ordering.faults().contains(id)) plan.refused.emplace(id, ordering.faults().at(id));
  }

  // First the new plain models, on which any move may stand. Last the new ensembles on which none does.
  std::ranges::stable_sort(plan.moves, {}, [&](const Move& move) {
    if (bound.contains(move.front())) return 1;
    return graph.at(move.front()).steps.empty() ? 0 : 2;
  });
  return plan;
}

UnloadPlan plan_unloads(const Graph& graph, const ModelIds& models, bool with_steps) {
  UnloadPlan plan{.dismissed = models};
  if (with_steps) {
    const Links down = downward(graph);
    const ModelIds below = reach(down, models);
    Links others = down;
    ModelIds needed;
    for (const auto& [id, node] : graph) {
      if (models.contains(id)) {
        others.erase(id);
      } else if (node.named || !below.contains(id)) {
        needed.insert(id);
      }
    }
    needed = reach(others, needed);
    for (const ModelId& id : below) {
      if (graph.contains(id) && !needed.contains(id)) plan.dismissed.insert(id);
    }
  }

  Links holds;
  for (const auto& [id, node] : graph) holds[id] = node.holds;
  const ModelIds leaving = reach(reversed(holds), plan.dismissed);
  const Ordering ordering(graph, &Node::holds);
  for (const ModelId& id : ordering.order() | std::views::reverse) {
    if (leaving.contains(id)) plan.order.push_back(id);
  }
  return plan;
}

std::map<std::int64_t, Action> plan_versions(std::span<const std::int64_t> serving,
                                             std::span<const std::int64_t> chosen, config::Difference config,
                                             std::span<const std::string> paths) {
  bool all_stale = config == config::Difference::more;
  std::set<std::int64_t> stale;
  for (const std::string_view path : paths) {
    const std::string_view top = path.substr(0, path.find('/'));
    if (const auto version = version_of(top)) {
      stale.insert(*version);
    } else if (top != "config.pbtxt" && top != "configs") {
      all_stale = true;  // Any version may read it.
    }
  }

  std::map<std::int64_t, Action> actions;
  for (const std::int64_t version : chosen) {
    if (!std::ranges::contains(serving, version)) {
      actions[version] = Action::load;
    } else if (all_stale || stale.contains(version)) {
      actions[version] = Action::rebuild;
    } else {
      actions[version] = config == config::Difference::instances ? Action::renew : Action::keep;
    }
  }
  return actions;
}

}  // namespace despina::repository
