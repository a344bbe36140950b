#pragma once

#include <vector>

#include "http/route.h"

namespace despina::http {

/// The repository's index, and loading and unloading.
std::vector<Route> repository_routes(server::Server& server);

}  // namespace despina::http
