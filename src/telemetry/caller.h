#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace despina::telemetry {

/// The W3C headers with which a caller hands on its own trace. Empty if it sent none.
struct TraceContext {
  std::string_view parent;  ///< `traceparent`
  std::string_view state;   ///< `tracestate`
};

/// The span from which a request came.
struct Caller {
  std::string trace_id;  ///< In hexadecimal, as is `span_id`.
  std::string span_id;
  std::string state;
  bool sampled = false;
};

/// Nothing if `traceparent` is absent or malformed: the request then starts a trace of its own.
std::optional<Caller> parse_caller(TraceContext context);

}  // namespace despina::telemetry
