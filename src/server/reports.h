#pragma once

#include <string>
#include <vector>

#include "server/server.h"
#include "telemetry/metrics_page.h"

namespace despina::server {

/// For one version, all of a model's if the version is empty, or all models' if the name is too.
Result<std::vector<telemetry::ModelReport>> statistics(const Server& server, ModelRef model);

std::string metrics_page(Server& server);

}  // namespace despina::server
