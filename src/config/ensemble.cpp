#include "config/ensemble.h"

#include "config/document.h"

namespace despina::config {

std::vector<StepModel> step_models(const ModelConfig& config) {
  std::vector<StepModel> models;
  for (const auto& step : config.document->message.ensemble_scheduling().step()) {
    StepModel& model = models.emplace_back(step.model_name());
    if (step.model_version() >= 0) model.version = step.model_version();
  }
  return models;
}

Result<ModelConfig> complete_ensemble(const ModelConfig& config,
                                      std::span<const ModelConfig* const> /*steps*/) {
  return fail(Code::unsupported, "'{}' is an ensemble, which is not supported yet", config.name);
}

}  // namespace despina::config
