#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/result.h"

namespace despina::grpc {

// The values of gRPC's own headers.

/// For `grpc-status`.
int status_number(Code code);

/// For `grpc-message`: percent-encoded, and cut to what clients accept as metadata.
std::string status_message(std::string_view message);

/// Reads `grpc-timeout`, such as "250m".
std::optional<Duration> parse_timeout(std::string_view text);

}  // namespace despina::grpc
