#pragma once

#include <memory>
#include <string_view>

#include "config/model_config.h"
#include "engine/engine.h"

namespace despina::steps {

using Load = Result<std::unique_ptr<engine::Engine>> (*)(const config::ModelConfig& config,
                                                         const engine::ModelSource& source,
                                                         engine::Services services);

/// What loads the models of a backend that is part of despina; null for any other.
Load find_built_in(std::string_view backend);

}  // namespace despina::steps
