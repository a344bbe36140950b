#include "steps/requirements.h"

#include <ranges>

#include "base/text.h"
#include "config/document.h"

namespace despina::steps {

using config::Place;

Requirements::Requirements(const config::ModelConfig& config)
    : Problems(config.document->source), config_(config) {}

void Requirements::expect_tensors(const std::vector<KnownTensor>& inputs,
                                  const std::vector<KnownTensor>& outputs) {
  expect("input", config_.inputs, inputs);
  expect("output", config_.outputs, outputs);
}

void Requirements::expect(const std::string& kind, std::span<const config::TensorConfig> listed,
                          std::span<const KnownTensor> known) {
  for (const auto& [index, tensor] : std::views::enumerate(listed)) {
    const Place place = Place(kind)[index];
    const KnownTensor* wanted = find_tensor(known, tensor.name);
    if (wanted == nullptr) {
      add(place, "backend '{}' has no {} '{}'; it knows {}", config_.backend, kind, tensor.name,
          join(known | std::views::transform(&KnownTensor::name), ", "));
    } else if (wanted->type && wanted->type != tensor.type) {
      add(place / "data_type", "{} '{}' is {}, but backend '{}' needs {}; change its data_type", kind,
          tensor.name, config_name(tensor.type), config_.backend, config_name(*wanted->type));
    } else if (wanted->required && tensor.optional) {
      add(place / "optional", "backend '{}' cannot do without input '{}'; remove 'optional'", config_.backend,
          tensor.name);
    }
  }
  for (const KnownTensor& wanted : known) {
    if (wanted.required && find_tensor(listed, wanted.name) == nullptr) {
      add(Place("backend"), "backend '{}' needs an {} named '{}'; add it", config_.backend, kind,
          wanted.name);
    }
  }
}

void Requirements::expect_like(std::size_t position, const config::TensorConfig& input) {
  const config::TensorConfig& output = config_.outputs[position];
  if (input.type == output.type && matches(engine_dims(input), engine_dims(output))) return;
  add(Place("output")[position],
      "output '{}' is {} {}, but it follows input '{}', which is {} {}; make them equal", output.name,
      config_name(output.type), to_string(engine_dims(output)), input.name, config_name(input.type),
      to_string(engine_dims(input)));
}

void Requirements::expect_int32_pair() {
  const std::size_t problems_before = count();
  expect_tensors({{"INPUT", DataType::int32}}, {{"OUTPUT", DataType::int32}});
  if (count() == problems_before) expect_like(0, config_.inputs.front());
}

void Requirements::expect_setting(bool is_set, std::string_view as_written) {
  if (!is_set) add(Place("backend"), "backend '{}' needs '{}'; add it", config_.backend, as_written);
}

void Requirements::expect_iterative() {
  expect_setting(config_.decoupled, "model_transaction_policy { decoupled: true }");
  expect_setting(config_.document->message.sequence_batching().iterative_sequence(),
                 "sequence_batching { iterative_sequence: true }");
}

std::uint32_t Requirements::number(const std::string& parameter, std::uint32_t most) {
  const auto given = config_.parameters.find(parameter);
  if (given == config_.parameters.end()) return 0;
  const auto value = parse_number<std::uint32_t>(trim(given->second));
  if (value && *value <= most) return *value;
  add(Place("parameters")[parameter], "parameter '{}' is '{}'; give a whole number from 0 to {}", parameter,
      given->second, most);
  return 0;
}

}  // namespace despina::steps
