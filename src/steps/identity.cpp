#include <map>
#include <ranges>
#include <thread>

#include "config/sample_data.h"
#include "steps/backends.h"
#include "steps/delay.h"

namespace despina::steps {
namespace {

using config::TensorConfig;

/// For each output's name, the input which it returns.
using Sources = std::map<std::string, TensorConfig, std::less<>>;

/// OUTPUT7 returns INPUT7. An output with no such namesake returns the input at its own position.
const TensorConfig* source_of(const config::ModelConfig& config, std::size_t position) {
  const std::string& name = config.outputs[position].name;
  if (name.starts_with("OUT")) {
    if (const auto* namesake = find_tensor(config.inputs, "IN" + name.substr(3))) return namesake;
  }
  return position < config.inputs.size() ? &config.inputs[position] : nullptr;
}

Sources pair_tensors(const config::ModelConfig& config, Requirements& requirements) {
  Sources sources;
  for (const auto& [position, output] : std::views::enumerate(config.outputs)) {
    if (const TensorConfig* input = source_of(config, position)) {
      requirements.expect_like(position, *input);
      sources[output.name] = *input;
    } else {
      requirements.add(config::Place("output")[position],
                       "output '{}' has no input to return; add one, or remove the output", output.name);
    }
  }
  return sources;
}

class Identity final : public engine::Engine {
 public:
  Identity(const config::ModelConfig& config, Requirements& requirements)
      : sources_(pair_tensors(config, requirements)),
        batched_(config.max_batch_size > 0),
        delay_(requirements) {
    traits_.predictable = delay_.is_instant();
    // A delay stands in for a busy model, which it would not do if each core got an instance.
    traits_.stateless = delay_.is_instant() || !config.implied.instance_count;
  }

  const engine::Traits& traits() const override { return traits_; }

  void run(engine::Batch batch) override {
    for (const auto& [index, call] : std::views::enumerate(batch.calls)) {
      auto outputs = within_memory([&] { return outputs_for(call); });
      delay_.respond(batch, index,
                     outputs ? Response{.outputs = *std::move(outputs)} : Response{.error = outputs.error()});
    }
  }

 private:
  Result<std::vector<Tensor>> outputs_for(const engine::Call& call) const {
    std::vector<Tensor> outputs;
    for (const std::string_view name : call.output_names) {
      const auto source = sources_.find(name);
      if (source == sources_.end()) continue;  // It is a state, which then stays as it is.
      const auto& [output, declared] = *source;
      if (const Tensor* input = find_tensor(call.inputs, declared.name)) {
        outputs.push_back({output, input->type, input->shape, input->data});
      } else {
        outputs.push_back(TRY(config::zero_tensor(output, declared.type, shape_if_absent(declared, call))));
      }
    }
    return outputs;
  }

  Shape shape_if_absent(const TensorConfig& input, const engine::Call& call) const {
    Shape shape = engine_dims(input);
    std::ranges::replace(shape, any_size, 1);
    if (batched_) shape.insert(shape.begin(), call.inputs.empty() ? 1 : call.inputs.front().shape[0]);
    return shape;
  }

  engine::Traits traits_;
  Sources sources_;
  bool batched_;
  Delay delay_;
};

}  // namespace

Loaded load_identity(const config::ModelConfig& config, const engine::ModelSource& source, engine::Services) {
  Requirements requirements(config);
  auto engine = std::make_unique<Identity>(config, requirements);
  const std::chrono::seconds load_time(requirements.number("creation_delay_sec", max_delay_ms / 1000));
  TRY(requirements.verdict());
  if (!source.inspect_only) std::this_thread::sleep_for(load_time);
  return engine;
}

}  // namespace despina::steps
