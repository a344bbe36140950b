#pragma once

#include <vector>

#include "http/route.h"

namespace despina::http {

/// POST /v2/models/NAME/generate and /generate_stream.
std::vector<Route> generate_routes(server::Server& server, const BodyRule& body_rule);

}  // namespace despina::http
