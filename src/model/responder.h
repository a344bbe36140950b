#pragma once

#include <cstdint>

#include "model/interface.h"
#include "telemetry/logger.h"
#include "telemetry/model_stats.h"

namespace despina::model {

/// When a run passed its first three marks. The fourth, "outputs ready", differs for each job.
struct RunTimes {
  TimePoint started;
  TimePoint engine_called;
  TimePoint engine_answered;

  telemetry::Compute<Duration> until(TimePoint now) const {
    return {engine_called - started, engine_answered - engine_called, now - engine_answered};
  }
};

/// The one way out for a queued job. It counts first and answers second, so that a client who asks for
/// the statistics after its answer finds itself in them.
class Responder {
 public:
  Responder(const config::ModelConfig& config, std::int64_t version, telemetry::ModelStats& stats,
            const telemetry::Logger& log)
      : model_(config.name), version_(version), interface_(config), stats_(stats), log_(log) {}

  const Interface& interface() const { return interface_; }

  /// Ends a job that was never queued. It is counted nowhere.
  void refuse(Job& job, Error error) const;

  /// Passes on what the engine gave for `job`.
  void respond(Job& job, Response response, const RunTimes& times) const;

  /// Ends a job that did not run.
  void fail(Job& job, Error error) const;

 private:
  void count_failure(const Job& job, const Error& error) const;
  void send(Job& job, Response response) const;

  const std::string& model_;
  std::int64_t version_;
  Interface interface_;
  telemetry::ModelStats& stats_;
  const telemetry::Logger& log_;
};

}  // namespace despina::model
