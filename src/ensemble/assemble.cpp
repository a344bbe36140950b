#include "ensemble/assemble.h"

#include <ranges>

#include "config/ensemble.h"
#include "ensemble/ensemble.h"

namespace despina::ensemble {

Result<model::ModelPtr> assemble(model::Identity identity, std::vector<model::ModelPtr> steps,
                                 model::Commons& commons) {
  std::vector<const config::ModelConfig*> configs;
  std::vector<Ensemble::Step> bound;
  for (auto&& [model, named] : std::views::zip(steps, config::step_models(identity.config))) {
    configs.push_back(&model->config());
    bound.emplace_back(std::move(model), named.version);
  }
  Graph graph(config::wiring_of(identity.config), identity.config, configs);
  return std::make_shared<Ensemble>(std::move(identity), std::move(graph), std::move(bound), commons);
}

}  // namespace despina::ensemble
