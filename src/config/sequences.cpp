#include "config/sequences.h"

#include <set>

#include "config/document.h"
#include "config/sample_data.h"

namespace despina::config {
namespace {

using Written = pb::ModelSequenceBatching;

Shape with_batch(const ModelConfig& config, ShapeView dims) {
  Shape shape(config.max_batch_size > 0 ? 1 : 0, 1);
  shape.insert(shape.end(), dims.begin(), dims.end());
  return shape;
}

Result<SequenceBatching::Control> control_of(const std::string& name, const Written::Control& control,
                                             const Shape& shape) {
  // The kinds are numbered alike.
  const auto kind = static_cast<SequenceBatching::Control::Kind>(control.kind());
  const auto flag = [&](DataType type, const auto& values) {
    const auto tensor = [&](const auto& value) {
      return Tensor{name, type, shape,
                    Buffer::copy_of({reinterpret_cast<const char*>(&value), sizeof value})};
    };
    return SequenceBatching::Control{kind, {tensor(values[0]), tensor(values[1])}};
  };
  if (!control.int32_false_true().empty()) return flag(DataType::int32, control.int32_false_true());
  if (!control.fp32_false_true().empty()) return flag(DataType::fp32, control.fp32_false_true());
  if (!control.bool_false_true().empty()) return flag(DataType::boolean, control.bool_false_true());
  const Tensor no_id = TRY(zero_tensor(name, static_cast<DataType>(control.data_type()), shape));
  return SequenceBatching::Control{kind, {no_id, no_id}};
}

Result<Tensor> initial_value(const ModelConfig& config, const Written::State& state,
                             const std::filesystem::path& model_folder) {
  const auto type = static_cast<DataType>(state.data_type());
  Shape shape =
      with_batch(config, view(state.initial_state().empty() ? state.dims() : state.initial_state(0).dims()));
  std::ranges::replace(shape, any_size, 1);
  if (state.initial_state().empty() || state.initial_state(0).has_zero_data()) {
    return zero_tensor(state.input_name(), type, shape);
  }
  return file_tensor(state.input_name(), type, shape,
                     model_folder / "initial_state" / state.initial_state(0).data_file());
}

/// Waiting until enough slots are ready is the same as preferring each batch size from there up.
DynamicBatching direct_batching(const Written::StrategyDirect& direct, int slots) {
  if (direct.minimum_slot_utilization() == 0) return {};
  const auto is_enough = [&](int ready) {
    return static_cast<float>(ready) / static_cast<float>(slots) >= direct.minimum_slot_utilization();
  };
  return {
      .preferred_sizes = {std::from_range, std::views::iota(1, slots + 1) | std::views::filter(is_enough)},
      .max_delay = from_microseconds(direct.max_queue_delay_microseconds())};
}

DynamicBatching oldest_batching(const Written::StrategyOldest& oldest) {
  return {.preferred_sizes = {std::from_range, std::set(std::from_range, oldest.preferred_batch_size())},
          .max_delay = from_microseconds(oldest.max_queue_delay_microseconds()),
          .preserve_ordering = oldest.preserve_ordering()};
}

}  // namespace

Result<SequenceBatching> read_sequence_batching(const ModelConfig& config,
                                                const std::filesystem::path& model_folder) {
  const Written& written = config.document->message.sequence_batching();
  const int rows = std::max(config.max_batch_size, 1);
  const int candidates = written.oldest().max_candidate_sequences();
  SequenceBatching sequences{
      .strategy =
          written.has_oldest() ? SequenceBatching::Strategy::oldest : SequenceBatching::Strategy::direct,
      .slots_per_instance = static_cast<std::size_t>(candidates > 0 ? candidates : rows),
      .batching =
          written.has_oldest() ? oldest_batching(written.oldest()) : direct_batching(written.direct(), rows),
      .max_idle = from_microseconds(written.max_sequence_idle_microseconds()),
      .iterative = written.iterative_sequence()};

  for (const Written::ControlInput& input : written.control_input()) {
    for (const Written::Control& control : input.control()) {
      sequences.controls.push_back(TRY(control_of(input.name(), control, with_batch(config, Shape{1}))));
    }
  }
  for (const Written::State& state : written.state()) {
    Tensor initial = TRY(initial_value(config, state, model_folder));
    sequences.states.push_back(
        {std::move(initial), state.output_name(), with_batch(config, view(state.dims()))});
  }
  return sequences;
}

}  // namespace despina::config
