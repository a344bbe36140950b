#pragma once

#include <chrono>
#include <stop_token>

#include "telemetry/logger.h"

namespace despina::cli {

/// Gives a token that stops at SIGINT or SIGTERM. If the process is still there `grace` later, it is ended
/// with status 1. Call it before the process has a second thread.
std::stop_token watch_for_stop_signal(std::chrono::seconds grace, const telemetry::Logger& log);

}  // namespace despina::cli
