#pragma once

#include <cstdint>

#include "model/interface.h"
#include "model/model.h"
#include "telemetry/model_stats.h"

namespace despina::model {

/// The stretches of a run whose outputs are ready at `now`.
inline telemetry::Compute<Duration> stretches(const RunTimes& times, TimePoint now) {
  return {times.engine_called - times.started, times.engine_answered - times.engine_called,
          now - times.engine_answered};
}

/// The one way out for a job. It counts first and answers second, so that a client who asks for the
/// statistics after its answer finds itself in them. Call it with no lock held.
class Responder {
 public:
  /// `identity` and `commons` must outlive this.
  Responder(const Identity& identity, const Nature& nature, Commons& commons);

  const Interface& interface() const { return interface_; }

  /// Ends the job if the response cache has its answer. Otherwise the answer will be stored, if it may be.
  bool answer_from_cache(Job& job) const;

  /// Passes on what the engine gave for `job`.
  void respond(Job& job, Response response, const RunTimes& times) const;

  /// Ends a job that was queued but did not run.
  void fail(Job& job, Error error) const;

  /// Ends a job that was never queued. It is counted nowhere.
  void refuse(Job& job, Error error) const;

 private:
  void store(const CacheMiss& miss, const Response& response) const;
  void count_success(const Job& job, const RunTimes& times) const;
  void count_failure(const Job& job, const Error& error, telemetry::Failure reason) const;
  void send(Job& job, Response response) const;

  const Identity& identity_;
  Commons& commons_;
  telemetry::ModelStats& stats_;
  Interface interface_;
  bool reads_parameters_;
  std::optional<std::uint64_t> cache_scope_;
};

}  // namespace despina::model
