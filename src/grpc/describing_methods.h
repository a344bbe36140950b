#pragma once

#include <vector>

#include "grpc/call.h"

namespace despina::grpc {

/// The methods that only tell of the server and its models: health, metadata and config.
std::vector<Method> describing_methods(server::Server& server);

}  // namespace despina::grpc
