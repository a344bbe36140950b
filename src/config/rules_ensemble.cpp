#include <map>
#include <optional>
#include <set>
#include <vector>

#include "config/rules.h"

namespace despina::config {
namespace {

using Step = pb::ModelEnsembling::Step;

Place step_place(std::size_t index) { return (Place("ensemble_scheduling") / "step")[index]; }

void check_own_fields(const Review& review) {
  const pb::ModelConfig& config = review.config;
  const auto forbid = [&](bool is_set, const std::string& field) {
    if (is_set) {
      review.problems.add(Place(field),
                          "an ensemble cannot have '{}'; move it to the configs of the steps' models", field);
    }
  };
  forbid(!config.backend().empty(), "backend");
  forbid(!config.instance_group().empty(), "instance_group");
  forbid(config.has_optimization(), "optimization");
  forbid(!config.model_warmup().empty(), "model_warmup");
  if (config.output().empty()) {
    review.problems.add(Place("platform"), "the ensemble has no output; list at least one under 'output'");
  }
}

void check_step(const Review& review, const Step& step, const Place& place) {
  const auto require = [&](bool is_set, std::string_view field) {
    if (!is_set) review.problems.add(place, "an ensemble step must specify '{}'; add it", field);
  };
  require(!step.model_name().empty(), "model_name");
  require(!step.input_map().empty(), "input_map");
  require(!step.output_map().empty(), "output_map");
  if (step.model_version() < -1) {
    review.problems.add(place / "model_version",
                        "step '{}' has model_version {}; give a version, or -1 for the latest",
                        step.model_name(), step.model_version());
  }
  if (!step.model_name().empty() && step.model_name() == review.config.name()) {
    review.problems.add(place / "model_name", "ensemble '{}' is a step of itself; name another model",
                        step.model_name());
  }
}

/// One of the ensemble's tensors, and the steps that it joins.
struct Wire {
  std::optional<Place> source;  ///< The input or the step's output that fills it.
  std::vector<std::size_t> readers;
};
using Wires = std::map<std::string_view, Wire>;

Wires connect(const Review& review) {
  Wires wires;
  for (const auto& [index, input] : numbered(review.config.input())) {
    wires[input.name()].source = Place("input")[index];
  }
  for (const auto& [index, step] : numbered(review.config.ensemble_scheduling().step())) {
    for (const auto& [key, tensor] : step.input_map()) wires[tensor].readers.push_back(index);
    for (const auto& [key, tensor] : step.output_map()) {
      const Place place = (step_place(index) / "output_map")[key];
      if (wires[tensor].source) {
        review.problems.add(place,
                            "step '{}' writes ensemble tensor '{}', which already has a source; give each "
                            "source a tensor of its own",
                            step.model_name(), tensor);
      } else {
        wires[tensor].source = place;
      }
    }
  }
  return wires;
}

void check_both_ends(const Review& review, const Wires& wires) {
  const pb::ModelConfig& config = review.config;
  for (const auto& [index, step] : numbered(config.ensemble_scheduling().step())) {
    for (const auto& [key, tensor] : step.input_map()) {
      if (wires.at(tensor).source) continue;
      review.problems.add((step_place(index) / "input_map")[key],
                          "step '{}' reads ensemble tensor '{}', which nothing writes; as the 'value', name "
                          "an input of the ensemble or a value of some output_map",
                          step.model_name(), tensor);
    }
  }
  for (const auto& [index, output] : numbered(config.output())) {
    if (const auto wire = wires.find(output.name()); wire != wires.end() && wire->second.source) continue;
    review.problems.add(
        Place("output")[index],
        "no step writes the ensemble's output '{}'; make it a 'value' in some output_map, or remove it",
        output.name());
  }
  for (const auto& [name, wire] : wires) {
    if (!wire.readers.empty() || find_named(config.output(), name) != nullptr) continue;
    review.problems.add(*wire.source,
                        "ensemble tensor '{}' is unused; make it a 'value' in some input_map or an output of "
                        "the ensemble, or remove it",
                        name);
  }
}

/// Follows the tensors from the inputs, as a run would. Requires: every wire has exactly one source.
void check_no_cycle(const Review& review, const Wires& wires) {
  const auto& steps = review.config.ensemble_scheduling().step();
  std::vector<std::size_t> missing_inputs;
  for (const Step& step : steps) missing_inputs.push_back(step.input_map().size());

  std::set<std::string_view> arrived(std::from_range,
                                     review.config.input() | std::views::transform(&pb::ModelInput::name));
  while (!arrived.empty()) {
    const Wire& wire = wires.at(arrived.extract(arrived.begin()).value());
    for (const std::size_t reader : wire.readers) {
      if (--missing_inputs[reader] != 0) continue;
      for (const auto& [key, tensor] : steps[static_cast<int>(reader)].output_map()) arrived.emplace(tensor);
    }
  }
  for (const auto& [index, step] : numbered(steps)) {
    if (missing_inputs[index] == 0) continue;
    review.problems.add(
        step_place(index),
        "step '{}' can never start, because its inputs come from a cycle of steps; break the cycle",
        step.model_name());
  }
}

}  // namespace

void check_ensemble(const Review& review) {
  const pb::ModelConfig& config = review.config;
  if (!is_ensemble(config)) {
    if (!config.has_ensemble_scheduling()) return;
    review.problems.add(
        Place("ensemble_scheduling"),
        "the config has ensemble_scheduling, but its platform is '{}'; write 'platform: \"ensemble\"'",
        config.platform());
    return;
  }
  check_own_fields(review);
  if (config.ensemble_scheduling().step().empty()) {
    review.problems.add(Place("platform"),
                        "the ensemble has no steps; add 'ensemble_scheduling {{ step [ ... ] }}'");
    return;
  }
  const std::size_t problems_before = review.problems.count();
  for (const auto& [index, step] : numbered(config.ensemble_scheduling().step())) {
    check_step(review, step, step_place(index));
  }

  const Wires wires = connect(review);
  check_both_ends(review, wires);
  if (review.problems.count() == problems_before) check_no_cycle(review, wires);
}

}  // namespace despina::config
