#pragma once

#include "cli/settings.h"

namespace despina::cli {

/// Logs the options in force as the rows of Triton's table, where operators look for them.
void log_option_rows(const Settings& settings, const telemetry::Logger& log);

}  // namespace despina::cli
