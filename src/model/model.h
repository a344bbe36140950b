#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "config/model_config.h"
#include "engine/engine.h"
#include "model/executor.h"
#include "model/interface.h"
#include "model/planner.h"
#include "model/responder.h"
#include "telemetry/model_stats.h"

namespace despina::model {

/// One loaded version of a model. It puts a lock, a clock and threads around its `Planner`.
///
/// Threads: every member may be called from any thread.
/// Lifetime: must be owned by a `shared_ptr`, and closed before the executor or the logger goes.
class Model final : public Executor::Source, public std::enable_shared_from_this<Model> {
 public:
  static constexpr std::size_t max_queued_requests = 100'000;

  Model(config::ModelConfig config, std::int64_t version, std::unique_ptr<engine::Engine> engine,
        std::size_t max_queued_bytes, Executor& executor, const telemetry::Logger& log);

  const config::ModelConfig& config() const { return config_; }
  std::int64_t version() const { return version_; }
  telemetry::ModelStats& stats() { return stats_; }

  /// As `Dispatcher::submit`, for requests to this model.
  void submit(std::span<RequestPtr> requests, CallerThread thread);

  /// Refuses new requests, waits until the accepted ones have ended, and unloads the engine.
  void close();

 private:
  friend class Run;

  void take_turn(Executor::Turn& turn) override;
  Result<> check_room(const Job& job) const;
  void run_tiny_batches(std::unique_lock<std::mutex>& lock, std::size_t requests, TimePoint now);
  void execute(Plan plan, Executor::Turn* turn);
  void drop_abandoned(Jobs& jobs) const;
  void refuse(Request& request, Error error) const;
  void announce_work();

  void free_instance(const Outcome& outcome);
  void run_apart(Jobs jobs);
  void run_ended();
  void settle_trial(Verdict verdict);

  const config::ModelConfig config_;
  const std::int64_t version_;
  const std::size_t max_queued_bytes_;
  const engine::Traits traits_;
  const Interface interface_;
  Executor& executor_;
  const telemetry::Logger& log_;
  telemetry::ModelStats stats_;
  const Responder responder_;
  std::unique_ptr<engine::Engine> engine_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable idle_;
  Planner planner_;
  int announced_ = 0;
  int open_runs_ = 0;
  bool closed_ = false;
};

}  // namespace despina::model
