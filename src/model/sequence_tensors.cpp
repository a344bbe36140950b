#include "model/sequence_tensors.h"

#include <algorithm>
#include <ranges>

#include "tensor/string_elements.h"

namespace despina::model {
namespace {

using Control = config::SequenceBatching::Control;
using State = config::SequenceBatching::State;

Buffer id_data(const SequenceId& id, DataType type) {
  if (const auto* number = std::get_if<std::uint64_t>(&id)) {
    return Buffer::copy_of({reinterpret_cast<const char*>(number), element_size(type)});  // The low bytes.
  }
  std::string data;
  append_string_element(data, std::get<std::string>(id));
  return Buffer::from_string(std::move(data));
}

}  // namespace

std::optional<bool> SequenceTensors::takes_text_ids() const {
  const auto control = std::ranges::find(batching_.controls, Control::Kind::id, &Control::kind);
  if (control == batching_.controls.end()) return std::nullopt;
  return control->false_true[0].type == DataType::bytes;
}

SequenceTensors::Memory SequenceTensors::start(const SequenceId& id) const {
  Memory memory{.states = {std::from_range, batching_.states | std::views::transform(&State::initial)}};
  for (const Control& control : batching_.controls) {
    if (control.kind != Control::Kind::id) continue;
    Tensor& tensor = memory.id.emplace(control.false_true[0]);
    tensor.data = id_data(id, tensor.type);
  }
  return memory;
}

void SequenceTensors::add_inputs(Request& request, const Memory& memory) const {
  std::vector<Tensor>& inputs = request.inputs;
  inputs.reserve(inputs.size() + batching_.controls.size() + memory.states.size());
  for (const auto& [kind, false_true] : batching_.controls) {
    const bool holds = kind == Control::Kind::ready ||
                       (kind == Control::Kind::start && request.sequence.start) ||
                       (kind == Control::Kind::end && request.sequence.end);
    inputs.push_back(kind == Control::Kind::id ? *memory.id : false_true[holds ? 1 : 0]);
  }
  inputs.append_range(memory.states);
}

void SequenceTensors::add_sample_inputs(Request& request, std::span<const Tensor> given) const {
  const auto add = [&](const Tensor& usual) {
    const auto own = std::ranges::find(given, usual.name, &Tensor::name);
    request.inputs.push_back(own == given.end() ? usual : *own);
  };
  for (const Control& control : batching_.controls) add(control.false_true[0]);
  for (const State& state : batching_.states) add(state.initial);
}

// It borrows the step's data, which the model is sure to accept; zeros might be a divisor.
Job SequenceTensors::filler_like(const Job& step) const {
  auto request = std::make_unique<Request>();
  request->inputs = step.request->inputs;
  request->outputs = step.request->outputs;
  for (auto&& [input, control] :
       std::views::zip(request->inputs | std::views::drop(step.step->own_inputs), batching_.controls)) {
    input.data = control.false_true[0].data;
  }
  request->on_response = [](Response&&) {};
  return {.request = std::move(request), .row_bytes = step.row_bytes, .arrived = step.arrived, .dummy = true};
}

void SequenceTensors::add_output_names(std::vector<const char*>& names) const {
  for (const State& state : batching_.states) {
    if (!std::ranges::contains(names, state.output_name)) names.push_back(state.output_name.c_str());
  }
}

Result<> SequenceTensors::keep_states(Step& step, std::span<const Tensor> outputs, bool shared) const {
  std::vector<Tensor> renewed;
  for (const auto& [initial, output_name, pattern] : batching_.states) {
    const auto output = std::ranges::find(outputs, output_name, &Tensor::name);
    if (output == outputs.end()) continue;
    if (output->type != initial.type || !matches(output->shape, pattern)) {
      return fail(Code::internal, "the model gave state '{}' as {} {}, but its config says {} {}",
                  output_name, wire_name(output->type), to_string(output->shape), wire_name(initial.type),
                  to_string(pattern));
    }
    // An idle sequence must not keep a whole batch alive.
    renewed.push_back({initial.name, initial.type, output->shape,
                       shared ? Buffer::copy_of(output->data.view()) : output->data});
  }
  for (Tensor& state : renewed) {
    std::erase_if(step.states, [&](const Tensor& earlier) { return earlier.name == state.name; });
    step.states.push_back(std::move(state));
  }
  return {};
}

}  // namespace despina::model
