#pragma once

#include "net/connection.h"
#include "server/server.h"

namespace despina::grpc {

/// KServe v2, health and reflection over gRPC. `max_decompressed_size` bounds a compressed request.
net::ProtocolFactory kserve_service(const server::Server& server, std::size_t max_decompressed_size,
                                    bool compress_responses);

}  // namespace despina::grpc
