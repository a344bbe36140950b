#include "server/wire_trace.h"

#include "server/headers.h"

namespace despina::server {

void start_trace(telemetry::Tracer& tracer, Protocol protocol, const Headers& headers, TimePoint arrived,
                 Request& request) {
  using enum telemetry::Mark;
  request.trace = tracer.sample(
      request.model, {headers.find("traceparent").value_or(""), headers.find("tracestate").value_or("")});
  if (!request.trace) return;
  const bool is_http = protocol == Protocol::http;
  request.trace->mark(is_http ? http_receive_start : grpc_read_start, arrived);
  request.trace->mark(is_http ? http_receive_end : grpc_read_end, Clock::now());
}

}  // namespace despina::server
