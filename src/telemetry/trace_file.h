#pragma once

#include <filesystem>
#include <memory>

#include "telemetry/trace_queue.h"

namespace despina::telemetry {

/// Adds traces to a JSON array at `path`, which is whole again after each batch. The file is renamed to
/// `path.0`, `path.1` and so on when it holds `log_frequency` traces, or the last of a limited count.
///
/// A link, a pipe or a device is never renamed, and the last two get one array for each batch.
std::unique_ptr<TraceSink> trace_file(std::filesystem::path path, Logger log);

/// Fails if `trace_file` could not write there. Changes nothing.
Result<> check_trace_file(const std::filesystem::path& path);

}  // namespace despina::telemetry
