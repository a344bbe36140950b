#pragma once

#include <memory>

#include "grpc/call.h"

namespace despina::grpc {

/// Tells tools such as grpcurl the services and their messages.
std::shared_ptr<Call> start_reflection(Stream& stream);

}  // namespace despina::grpc
