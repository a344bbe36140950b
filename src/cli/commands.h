#pragma once

#include "cli/settings.h"

namespace despina::cli {

/// Serves until SIGINT or SIGTERM, then drains. Call it before the process has a second thread.
Result<> serve(Settings settings);

/// Prints what it finds, and fails if any of it is a problem.
Result<> check(const Settings& settings);

}  // namespace despina::cli
