#include "ensemble/graph.h"

#include <algorithm>
#include <ranges>

namespace despina::ensemble {
namespace {

using config::ModelConfig;
using config::TensorConfig;
using config::Wiring;

class Builder {
 public:
  Builder(Graph& graph, const Wiring& wiring)
      : graph_(graph), wiring_(wiring), sources_(wiring.tensors.size()) {}

  /// `config` is the step's model's, or else the ensemble's.
  void add(const Wiring::Node& wired, const ModelConfig& config) {
    const bool is_step = wired.kind == Graph::Kind::step;
    Graph::Node node{.kind = wired.kind, .step = wired.index, .decoupled = is_step && config.decoupled};
    node.first_input = graph_.edges.size();
    add_inputs(wired, config);
    node.first_condition = graph_.edges.size();
    for (const Wiring::Condition& condition : wired.conditions) {
      add_edge(condition.tensor, {.wanted = condition.wanted});
    }
    node.end = graph_.edges.size();

    for (const Wiring::Binding& output : wired.outputs) {
      sources_[output.tensor] = {graph_.nodes.size(), node.outlets.size()};
      node.outlets.emplace_back(output.name, wiring_.tensors[output.tensor]);
      if (is_step && wired.outputs.size() < config.outputs.size()) node.requested.emplace_back(output.name);
    }
    graph_.nodes.push_back(std::move(node));
  }

 private:
  void add_inputs(const Wiring::Node& wired, const ModelConfig& config) {
    const auto add_declared = [&](const TensorConfig& declared, const Shape& dims) {
      const auto input = std::ranges::find(wired.inputs, declared.name, &Wiring::Binding::name);
      if (input == wired.inputs.end()) return;
      add_edge(input->tensor, {.name = input->name, .dims = dims, .batched = config.max_batch_size > 0});
    };
    if (wired.kind == Graph::Kind::step) {
      for (const TensorConfig& input : config.inputs) add_declared(input, input.dims);
    } else if (wired.kind == Graph::Kind::response) {
      for (const TensorConfig& output : config.outputs) {
        add_declared(output, output.reshape.value_or(output.dims));
      }
    } else {
      for (const Wiring::Binding& input : wired.inputs) add_edge(input.tensor, {});
    }
  }

  void add_edge(std::size_t tensor, Graph::Edge edge) {
    const auto [writer, outlet] = sources_[tensor];
    edge.writer = writer;
    edge.reader = graph_.nodes.size();
    graph_.nodes[writer].outlets[outlet].edges.push_back(graph_.edges.size());
    graph_.edges.push_back(std::move(edge));
  }

  Graph& graph_;
  const Wiring& wiring_;
  std::vector<std::pair<std::size_t, std::size_t>> sources_;  // By tensor: its node and outlet.
};

/// Whether each node waits for the one before it, and answers once.
bool is_chain(const Graph& graph) {
  for (const auto& [before, node] : std::views::enumerate(graph.nodes | std::views::drop(1))) {
    const auto edges = std::span(graph.edges).subspan(node.first_input, node.end - node.first_input);
    if (node.decoupled ||
        !std::ranges::contains(edges, static_cast<std::size_t>(before), &Graph::Edge::writer)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Graph::Graph(const Wiring& wiring, const ModelConfig& ensemble, std::span<const ModelConfig* const> steps)
    : batched(ensemble.max_batch_size > 0), max_calls_per_step(wiring.max_calls_per_step) {
  Builder builder(*this, wiring);
  for (const Wiring::Node& node : wiring.nodes) {
    builder.add(node, node.kind == Kind::step ? *steps[node.index] : ensemble);
  }
  forks = !is_chain(*this);
}

}  // namespace despina::ensemble
