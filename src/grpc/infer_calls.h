#pragma once

#include <memory>

#include "grpc/call.h"
#include "server/server.h"

namespace despina::grpc {

std::shared_ptr<Call> start_model_infer(Stream& stream);
std::shared_ptr<Call> start_model_stream_infer(Stream& stream, const server::Server& server);

}  // namespace despina::grpc
