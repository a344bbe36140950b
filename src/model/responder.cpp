#include "model/responder.h"

namespace despina::model {

using telemetry::Failure;
using telemetry::Level;

void Responder::respond(Job& job, Response response, const RunTimes& times) const {
  if (!response.error) {
    const auto presented = within_memory([&] { return interface_.present(job, response.outputs); });
    if (!presented) response.error = presented.error();
  }
  if (response.error) response.outputs.clear();

  if (response.last && response.error) {
    count_failure(job, *response.error);
  } else if (response.last && !job.trial) {
    const TimePoint now = Clock::now();
    stats_.record_success(job.rows, times.started - job.arrived, times.until(now));
    if (log_.enabled(Level::verbose)) {
      const auto took = std::chrono::floor<std::chrono::microseconds>(now - job.arrived);
      log_.write(Level::verbose, std::format("'{}' version {} answered in {}", model_, version_, took),
                 job.request->id);
    }
  }
  send(job, std::move(response));
}

void Responder::refuse(Job& job, Error error) const {
  Request& request = *job.request;
  log_.write(Level::verbose, error.message, request.id);
  error.message.insert(0, std::format("[request id: {}] ", request.id.empty() ? "<id_unknown>" : request.id));
  despina::refuse(request, std::move(error));
}

void Responder::fail(Job& job, Error error) const {
  count_failure(job, error);
  send(job, {.error = std::move(error)});
}

void Responder::count_failure(const Job& job, const Error& error) const {
  if (job.trial) return;
  const bool abandoned = error.code == Code::cancelled || error.code == Code::deadline_exceeded;
  stats_.record_failure(abandoned ? Failure::cancelled : Failure::backend, Clock::now() - job.arrived);
  // What a client can cause at will must not be able to fill the log.
  log_.write(error.code == Code::internal ? Level::error : Level::verbose,
             std::format("'{}' version {} failed: {}", model_, version_, error.message), job.request->id);
}

void Responder::send(Job& job, Response response) const {
  response.id = job.request->id;
  response.model = model_;
  response.version = version_;
  job.request->on_response(std::move(response));
}

}  // namespace despina::model
