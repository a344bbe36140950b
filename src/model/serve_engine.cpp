#include "model/serve_engine.h"

#include "config/warmup.h"
#include "model/engine_model.h"

namespace despina::model {
namespace {

Result<> warm_up(EngineModel& model, std::span<const config::WarmupSample> samples) {
  // A stateless engine's further instances share all that these warm.
  const int instances = instance_count(model.config(), /*stateless=*/false, /*cores=*/1);
  for (int instance = 0; instance < instances; ++instance) {
    for (const auto& [name, requests, runs, inputs] : samples) {
      for (std::uint32_t run = 0; run < runs; ++run) {
        TRY(model.run_sample(inputs, requests, instance)
                .transform_error(prefixed(std::format("warm-up '{}' failed: ", name))));
      }
    }
  }
  return {};
}

}  // namespace

Result<ModelPtr> serve_engine(Identity identity, std::unique_ptr<engine::Engine> engine, Commons& commons) {
  const config::ModelConfig& config = identity.config;
  const std::vector<config::WarmupSample> samples = TRY(config::read_warmup(config, identity.folder));
  EngineModel::Extras extras{.ragged = config::ragged_batching(config)};
  if (config.sequence_batching)
    extras.sequences = TRY(config::read_sequence_batching(config, identity.folder));

  auto model =
      std::make_shared<EngineModel>(std::move(identity), std::move(extras), std::move(engine), commons);
  const Result<> ready = model->join_rate_limiter().and_then([&] { return warm_up(*model, samples); });
  if (ready) return model;
  model->close();
  return std::unexpected(ready.error());
}

}  // namespace despina::model
