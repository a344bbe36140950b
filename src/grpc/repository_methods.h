#pragma once

#include <vector>

#include "grpc/call.h"

namespace despina::grpc {

/// The repository's index, and loading and unloading.
std::vector<Method> repository_methods(server::Server& server);

}  // namespace despina::grpc
