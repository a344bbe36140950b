#pragma once

#include <ostream>

#include "telemetry/recording.h"

namespace despina::telemetry {

/// Writes the objects that stand for `trace` in a trace file, with commas between them.
/// Requires: a model took the client's request.
void write_trace_json(std::ostream& out, const TraceTree& trace);

}  // namespace despina::telemetry
