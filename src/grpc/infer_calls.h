#pragma once

#include <vector>

#include "grpc/call.h"
#include "grpc/options.h"

namespace despina::grpc {

/// `ModelInfer` and `ModelStreamInfer`. `max_input_size` is as for `kserve_service`.
std::vector<Method> infer_methods(server::Server& server, std::size_t max_input_size, const Options& options);

}  // namespace despina::grpc
