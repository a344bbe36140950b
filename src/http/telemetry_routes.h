#pragma once

#include <vector>

#include "http/route.h"

namespace despina::http {

/// Statistics, and the settings of logs and traces.
std::vector<Route> telemetry_routes(server::Server& server);

}  // namespace despina::http
