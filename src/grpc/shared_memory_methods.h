#pragma once

#include <vector>

#include "grpc/call.h"

namespace despina::grpc {

/// Registering, listing and unregistering regions of shared memory.
std::vector<Method> shared_memory_methods(server::Server& server);

}  // namespace despina::grpc
