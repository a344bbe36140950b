#pragma once

#include <chrono>

#include "server/header_forwarding.h"

namespace despina::grpc {

/// When a connection is pinged, and when it is ended.
struct Lifetime {
  std::chrono::milliseconds ping_after = std::chrono::hours(2);
  std::chrono::milliseconds ping_timeout = std::chrono::seconds(20);
  bool pings_without_calls = false;
  std::chrono::milliseconds max_age{};  ///< Zero for no limit.
  std::chrono::milliseconds grace{};    ///< For the calls that are open at that age. Zero for no limit.
};

struct Options {
  bool compress_responses = false;
  server::HeaderForwarding forwarding;
  Lifetime lifetime;
};

}  // namespace despina::grpc
