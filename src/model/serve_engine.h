#pragma once

#include "engine/engine.h"
#include "model/model.h"

namespace despina::model {

/// The batches that a model may have in hand at once. A count that the user wrote binds; otherwise a
/// stateless model may fill the budget.
int instance_count(const config::ModelConfig& config, bool stateless, int cores);

/// A model that runs on `engine`, warmed up and ready for requests. Fails if `stop` comes during the warm-up.
Result<ModelPtr> serve_engine(Identity identity, std::unique_ptr<engine::Engine> engine, Commons& commons,
                              const std::stop_token& stop);

}  // namespace despina::model
