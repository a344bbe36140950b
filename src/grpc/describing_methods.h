#pragma once

#include <vector>

#include "grpc/call.h"
#include "server/server.h"

namespace despina::grpc {

/// The methods that only tell of the server and its models: health, metadata, config and statistics.
std::vector<Method> describing_methods(const server::Server& server);

}  // namespace despina::grpc
