#pragma once

#include <vector>

#include "http/route.h"

namespace despina::http {

/// Registering, listing and unregistering regions of shared memory.
std::vector<Route> shared_memory_routes(server::Server& server);

}  // namespace despina::http
