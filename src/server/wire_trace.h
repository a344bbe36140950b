#pragma once

#include <optional>

#include "inference/request.h"
#include "server/access.h"
#include "telemetry/tracer.h"

namespace despina::server {

/// When a request began to arrive. Nothing while tracing is off, which spares it the clock.
using Arrival = std::optional<TimePoint>;

inline Arrival arrival(const telemetry::Tracer& tracer) {
  return tracer.is_on() ? Arrival(Clock::now()) : std::nullopt;
}

/// Offers the tracer a request that has just been decoded, and marks its receiving if that takes it.
void start_trace(telemetry::Tracer& tracer, Protocol protocol, const Headers& headers, TimePoint arrived,
                 Request& request);

/// Marks its own lifetime as the sending of `response`, unless `trace` is null.
class SendingSpan {
 public:
  SendingSpan(telemetry::Trace* trace, Protocol protocol, const Response& response)
      : trace_(trace), is_http_(protocol == Protocol::http) {
    // No model has seen the error of an unknown name, or of shared memory.
    if (trace_ != nullptr && response.error) trace_->note_failure(response.error->message);
    mark(is_http_ ? Mark::http_send_start : Mark::grpc_send_start);
  }
  SendingSpan(const SendingSpan&) = delete;
  SendingSpan& operator=(const SendingSpan&) = delete;
  ~SendingSpan() { mark(is_http_ ? Mark::http_send_end : Mark::grpc_send_end); }

 private:
  using Mark = telemetry::Mark;

  void mark(Mark moment) const {
    if (trace_ != nullptr) trace_->mark(moment, Clock::now());
  }

  telemetry::Trace* trace_;
  bool is_http_;
};

}  // namespace despina::server
