#pragma once

#include <vector>

#include "http/route.h"

namespace despina::http {

/// The routes that only tell of the server and its models: health, metadata and config.
std::vector<Route> describing_routes(server::Server& server);

}  // namespace despina::http
