#include "repository/plan.h"

#include <algorithm>

#include <gmock/gmock.h>

#include "testing/property.h"

namespace despina::repository {
namespace {

using despina::testing::pick;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

bool coin() { return pick(0, 1) == 1; }

/// Without cycles. What serves holds only what serves, though its config may name other steps by now.
Graph any_graph() {
  Graph graph;
  for (int count = pick(1, 8); count > 0; --count) {
    Node node{.serving = coin(), .named = coin()};
    const bool is_ensemble = coin();
    for (const auto& [id, below] : graph) {
      if (is_ensemble && pick(0, 2) == 0) node.steps.insert(id);
      if (is_ensemble && node.serving && below.serving && pick(0, 2) == 0) node.holds.insert(id);
    }
    graph[{std::format("{}{}", pick('a', 'y'), count)}] = node;  // Names tell nothing of the order.
  }
  return graph;
}

ModelIds some_of(const Graph& graph) {
  ModelIds ids = ids_of(graph);
  std::erase_if(ids, [](const ModelId&) { return coin(); });
  return ids;
}

ModelIds all_below(const Node& node) {
  ModelIds ids = node.steps;
  ids.insert_range(node.holds);
  return ids;
}

PROPERTY(PlanLoads, EachChangeAndEachEnsembleAboveOneLoadsOnceAfterItsSteps) {
  const Graph graph = any_graph();
  const ModelIds changed = some_of(graph);
  const LoadPlan plan = plan_loads(graph, changed);
  RC_ASSERT(plan.refused.empty());

  const std::vector order(std::from_range, std::views::join(plan.moves));
  const auto loads = [&](const ModelId& id) { return std::ranges::contains(order, id); };
  for (const auto& [id, node] : graph) {
    const bool is_affected = changed.contains(id) || std::ranges::any_of(all_below(node), loads);
    RC_ASSERT(std::ranges::count(order, id) == (is_affected ? 1 : 0));
    for (const ModelId& step : node.steps) {
      if (loads(step)) RC_ASSERT(std::ranges::find(order, step) < std::ranges::find(order, id));
    }
  }
}

PROPERTY(PlanLoads, NoServingStepIsReplacedUnderAServingEnsemble) {
  const Graph graph = any_graph();
  for (const Move& move : plan_loads(graph, some_of(graph)).moves) {
    for (const auto& [id, node] : graph) {
      const bool loses_a_step = std::ranges::any_of(
          node.holds, [&](const ModelId& step) { return std::ranges::contains(move, step); });
      if (loses_a_step) RC_ASSERT(std::ranges::contains(move, id));
    }
  }
}

PROPERTY(PlanLoads, AtTheStartEachModelMovesAlone) {
  Graph graph = any_graph();
  for (Node& node : std::views::values(graph)) node = {.steps = node.steps};
  RC_ASSERT(plan_loads(graph, ids_of(graph)).moves.size() == graph.size());
}

PROPERTY(Related, CoversAllThatAPlanTouches) {
  const Graph graph = any_graph();
  const ModelIds asked = some_of(graph);
  const ModelIds claimed = related(graph, asked);
  std::vector touched(std::from_range, std::views::join(plan_loads(graph, asked).moves));
  touched.append_range(plan_unloads(graph, asked, true).order);
  for (const ModelId& id : touched) {
    RC_ASSERT(claimed.contains(id));
    RC_ASSERT(std::ranges::includes(claimed, all_below(graph.at(id))));
  }
}

PROPERTY(PlanUnloads, AnEnsembleGoesBeforeEachStepThatItLoses) {
  const Graph graph = any_graph();
  const ModelIds asked = some_of(graph);
  const UnloadPlan plan = plan_unloads(graph, asked, coin());
  const auto place = [&](const ModelId& id) { return std::ranges::find(plan.order, id); };
  const auto goes = [&](const ModelId& id) { return place(id) != plan.order.end(); };
  RC_ASSERT(std::ranges::includes(plan.dismissed, asked));
  for (const auto& [id, node] : graph) {
    RC_ASSERT(goes(id) == (plan.dismissed.contains(id) || std::ranges::any_of(node.holds, goes)));
    for (const ModelId& step : node.holds) {
      if (goes(step)) RC_ASSERT(place(id) < place(step));
    }
  }
}

PROPERTY(PlanUnloads, AStepGoesAlongOnlyIfNobodyElseWantsIt) {
  const Graph graph = any_graph();
  const ModelIds asked = some_of(graph);
  RC_ASSERT(plan_unloads(graph, asked, false).dismissed == asked);

  const ModelIds dismissed = plan_unloads(graph, asked, true).dismissed;
  for (const ModelId& step : std::views::keys(graph)) {
    ModelIds users = ids_of(graph);
    std::erase_if(users, [&](const ModelId& id) { return !all_below(graph.at(id)).contains(step); });
    const bool is_orphan = !graph.at(step).named && !users.empty() && std::ranges::includes(dismissed, users);
    RC_ASSERT(dismissed.contains(step) == (asked.contains(step) || is_orphan));
  }
}

TEST(PlanLoads, ACycleIsNamed) {
  const ModelId a{"a"};
  const ModelId b{"b"};
  const ModelId self{"self"};
  const Graph graph{{a, {.steps = {b}}}, {b, {.steps = {a}}}, {self, {.steps = {self}}}};
  const LoadPlan plan = plan_loads(graph, {a, self});
  EXPECT_THAT(plan.refused.at(b).message, HasSubstr(": a -> b -> a"));
  EXPECT_THAT(plan.refused.at(self).message, HasSubstr(": self -> self"));
}

TEST(PlanLoads, NestingHasALimit) {
  const auto level = [](int depth) { return ModelId{std::to_string(depth)}; };
  Graph graph{{level(0), {}}};
  for (int depth = 1; depth <= max_ensemble_depth + 1; ++depth) {
    graph[level(depth)].steps = {level(depth - 1)};
  }
  EXPECT_EQ(ids_of(plan_loads(graph, {level(0)}).refused), ModelIds{level(max_ensemble_depth + 1)});
}

TEST(Resolve, PrefersTheEnsemblesOwnNamespace) {
  const Graph graph{{{"twin", "left"}, {}}, {{"twin", "right"}, {}}, {{"only", "left"}, {}}};
  EXPECT_EQ(resolve(graph, {"e", "right"}, "twin").value().name_space, "right");
  EXPECT_EQ(resolve(graph, {"e", "right"}, "only").value().name_space, "left");
  EXPECT_THAT(resolve(graph, {"e", "third"}, "twin").error().message, HasSubstr("ambiguous"));
}

TEST(PlanVersions, KeepsWhatNoChangeReaches) {
  using enum Action;
  using enum config::Difference;
  const auto plan = [](config::Difference config, const std::vector<std::string>& paths) {
    return plan_versions(std::vector<std::int64_t>{1, 2, 10}, std::vector<std::int64_t>{1, 10, 11}, config,
                         paths);
  };
  const auto are = [](Action first, Action tenth) {
    return ElementsAre(Pair(1, first), Pair(10, tenth), Pair(11, load));
  };
  EXPECT_THAT(plan(none, {"config.pbtxt", "configs/a.pbtxt", "2", "11/model.onnx"}), are(keep, keep));
  EXPECT_THAT(plan(none, {"10/weights/a"}), are(keep, rebuild));
  EXPECT_THAT(plan(instances, {"1/model.onnx"}), are(rebuild, renew));
  EXPECT_THAT(plan(none, {"labels.txt"}), are(rebuild, rebuild));
  EXPECT_THAT(plan(none, {""}), are(rebuild, rebuild));
  EXPECT_THAT(plan(more, {}), are(rebuild, rebuild));
}

}  // namespace
}  // namespace despina::repository
