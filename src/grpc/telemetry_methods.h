#pragma once

#include <vector>

#include "grpc/call.h"

namespace despina::grpc {

/// Statistics, and the settings of logs and traces.
std::vector<Method> telemetry_methods(server::Server& server);

}  // namespace despina::grpc
