#pragma once

#include "net/connection.h"
#include "server/header_forwarding.h"
#include "server/server.h"

namespace despina::http {

/// KServe v2 over HTTP/1.1. `max_input_size` bounds a body's JSON, a raw body and a decompressed body.
net::ProtocolFactory kserve_service(server::Server& server, std::size_t max_input_size,
                                    const server::HeaderForwarding& forwarding);

/// GET /metrics.
net::ProtocolFactory metrics_service(server::Server& server);

}  // namespace despina::http
