#include <array>
#include <format>
#include <set>

#include "config/rules.h"

namespace despina::config {
namespace {

using Sequences = pb::ModelSequenceBatching;

/// The names of all that the model is given: the clients' inputs, and those that the server adds.
class InputNames {
 public:
  explicit InputNames(const Review& review)
      : review_(review),
        taken_(std::from_range, review.config.input() | std::views::transform(&pb::ModelInput::name)) {}

  void claim(const Place& block, std::string_view field, std::string_view name) {
    if (name.empty()) {
      review_.problems.add(
          block, "sequence_batching has an entry with no '{}'; add the name of the model's input", field);
    } else if (!taken_.insert(name).second) {
      review_.problems.add(block / field,
                           "'{}' is already an input, a control or a state; the server adds this tensor "
                           "itself, so list it only here",
                           name);
    }
  }

 private:
  const Review& review_;
  std::set<std::string_view> taken_;
};

void check_control(const Review& review, const Subject& subject, const Sequences::Control& control) {
  const std::array list_sizes{control.int32_false_true_size(), control.fp32_false_true_size(),
                              control.bool_false_true_size()};
  const auto empty_lists = std::ranges::count(list_sizes, 0);

  if (control.kind() != Sequences::Control::CONTROL_SEQUENCE_CORRID) {
    if (empty_lists == 2 && std::ranges::contains(list_sizes, 2)) return;
    review.problems.add(subject.place,
                        "{} needs one pair of values; give exactly one of int32_false_true, fp32_false_true "
                        "and bool_false_true, as in 'int32_false_true: [0, 1]'",
                        subject.name);
    return;
  }
  if (empty_lists != 3) {
    review.problems.add(subject.place,
                        "{} carries the sequence's id, not false or true; remove its *_false_true list",
                        subject.name);
  }
  constexpr std::array id_types{pb::TYPE_UINT64, pb::TYPE_INT64, pb::TYPE_UINT32, pb::TYPE_INT32,
                                pb::TYPE_STRING};
  if (!std::ranges::contains(id_types, control.data_type())) {
    review.problems.add(
        subject.place / "data_type",
        "{} has data_type {}; use TYPE_UINT64, TYPE_INT64, TYPE_UINT32, TYPE_INT32 or TYPE_STRING",
        subject.name, pb::DataType_Name(control.data_type()));
  }
}

void check_controls(const Review& review, const Place& place, InputNames& names) {
  std::set<int> kinds;
  for (const auto& [index, input] : numbered(review.config.sequence_batching().control_input())) {
    names.claim(place[index], "name", input.name());
    if (input.control_size() > 1) {
      review.problems.add(place[index],
                          "control_input '{}' has {} controls; give each a control_input of its own",
                          input.name(), input.control_size());
    }
    for (const auto& [position, control] : numbered(input.control())) {
      const Subject subject{
          (place[index] / "control")[position],
          std::format("{} in '{}'", Sequences::Control::Kind_Name(control.kind()), input.name())};
      if (!kinds.insert(control.kind()).second) {
        review.problems.add(subject.place,
                            "{} is the second control of its kind; remove it, or set its 'kind'",
                            subject.name);
      }
      check_control(review, subject, control);
    }
  }
}

void check_initial_state(const Review& review, const Subject& subject, const Sequences::State& state) {
  const Sequences::InitialState& initial = state.initial_state(0);
  if (initial.name().empty()) {
    review.problems.add(subject.place, "{} must specify 'name'; add any", subject.name);
  }
  if (initial.data_type() != state.data_type()) {
    review.problems.add(subject.place / "data_type",
                        "{} has data_type {}, but the state has {}; make them equal", subject.name,
                        pb::DataType_Name(initial.data_type()), pb::DataType_Name(state.data_type()));
  }
  if (check_dims(review, subject, "dims", view(initial.dims()), Sizes::fixed) &&
      !matches(view(initial.dims()), view(state.dims()))) {
    review.problems.add(subject.place / "dims", "{} has dims {}, but the state has {}; make them match",
                        subject.name, to_string(view(initial.dims())), to_string(view(state.dims())));
  }
  if (!initial.has_zero_data() && initial.data_file().empty()) {
    review.problems.add(subject.place, "{} has no data; add 'zero_data: true' or a 'data_file'",
                        subject.name);
  }
  check_stays_inside(review, subject.place / "data_file", "data_file", initial.data_file());
}

void check_states(const Review& review, const Place& place, InputNames& names) {
  std::set<std::string_view> outputs;
  for (const auto& [index, state] : numbered(review.config.sequence_batching().state())) {
    const Subject subject{place[index], std::format("state '{}'", state.input_name())};
    names.claim(subject.place, "input_name", state.input_name());
    if (state.output_name().empty() || !outputs.insert(state.output_name()).second) {
      review.problems.add(subject.place / "output_name",
                          "{} has output_name '{}'; name an output of the model that feeds no other state",
                          subject.name, state.output_name());
    }
    check_data_type(review, subject, state.data_type());
    check_dims(review, subject, "dims", view(state.dims()), Sizes::may_vary);
    if (state.use_growable_memory() && !state.use_same_buffer_for_input_output()) {
      review.problems.add(
          subject.place / "use_growable_memory",
          "{} has use_growable_memory; add 'use_same_buffer_for_input_output: true', which it needs",
          subject.name);
    }

    const Place initial = subject.place / "initial_state";
    if (state.initial_state_size() > 1) {
      review.problems.add(initial[1], "{} has {} entries in initial_state; keep one", subject.name,
                          state.initial_state_size());
    }
    if (!state.initial_state().empty()) {
      check_initial_state(review, {initial[0], "the initial_state of " + subject.name}, state);
    }
  }
}

void check_strategy(const Review& review, const Place& place) {
  const Sequences& sequences = review.config.sequence_batching();
  const float utilization = sequences.direct().minimum_slot_utilization();
  if (!(utilization >= 0 && utilization <= 1)) {
    review.problems.add(place / "direct" / "minimum_slot_utilization",
                        "minimum_slot_utilization is {}; make it a fraction from 0 to 1", utilization);
  }
  if (const int candidates = sequences.oldest().max_candidate_sequences(); candidates < 0) {
    review.problems.add(place / "oldest" / "max_candidate_sequences",
                        "max_candidate_sequences is {}; make it 1 or more, or remove it", candidates);
  }
  check_preferred_sizes(review, place / "oldest", sequences.oldest().preferred_batch_size());
}

}  // namespace

void check_sequence_batching(const Review& review) {
  const Place place("sequence_batching");
  InputNames names(review);
  check_strategy(review, place);
  check_controls(review, place / "control_input", names);
  check_states(review, place / "state", names);
}

}  // namespace despina::config
