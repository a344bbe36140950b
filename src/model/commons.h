#pragma once

#include "model/executor.h"
#include "model/options.h"
#include "telemetry/logger.h"

namespace despina::model {

/// What all of a server's models share. It must outlive them.
struct Commons {
  Commons(const Options& options, std::uint64_t memory_limit, const telemetry::Logger& logger)
      : log(logger), max_queued_bytes(memory_limit / 4), executor(options.cores) {}

  const telemetry::Logger& log;
  const std::size_t max_queued_bytes;  ///< For each model.
  Executor executor;
};

}  // namespace despina::model
