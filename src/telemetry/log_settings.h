#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "telemetry/logger.h"

namespace despina::telemetry {

/// The empty alternative stands for a value of any type that no setting has.
using LogValue = std::variant<std::monostate, bool, std::uint32_t, std::string>;

/// The log's options as clients of either protocol name them.
using LogSettings = std::vector<std::pair<std::string, LogValue>>;

/// Applies all of `changes` or none, and returns every setting. Unknown names are passed over.
Result<LogSettings> update_log_settings(Logger& log, const LogSettings& changes);

}  // namespace despina::telemetry
