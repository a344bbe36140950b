#pragma once

#include <memory>

#include "telemetry/trace_queue.h"

namespace despina::telemetry {

/// Sends traces to an OpenTelemetry collector, in the JSON form of OTLP over HTTP.
///
/// A client's request is the span "InferRequest". Below it is a span named after the model, and below that
/// either "compute" or the spans of an ensemble's steps. The marks are their events.
std::unique_ptr<TraceSink> otlp_exporter(CollectorOptions collector);

}  // namespace despina::telemetry
