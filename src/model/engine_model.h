#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "engine/engine.h"
#include "model/commons.h"
#include "model/model.h"
#include "model/planner.h"
#include "model/responder.h"
#include "telemetry/model_stats.h"

namespace despina::model {

/// A model that runs on an engine. It puts a lock, a clock and threads around its `Planner`.
class EngineModel final : public Model,
                          public Executor::Source,
                          public std::enable_shared_from_this<EngineModel> {
 public:
  static constexpr std::size_t max_queued_requests = 100'000;

  EngineModel(Identity identity, std::unique_ptr<engine::Engine> engine, Commons& commons);

  void close() override;

 private:
  friend class Run;

  void enqueue(std::span<Job> jobs, CallerThread thread) override;
  void take_turn(Executor::Turn& turn) override;
  Result<> check_room(const Job& job) const;
  void run_tiny_batches(std::unique_lock<std::mutex>& lock, std::size_t requests, TimePoint now);
  void execute(Plan plan, Executor::Turn* turn);
  void drop_abandoned(Jobs& jobs) const;
  void announce_work();

  void free_instance(const Outcome& outcome);
  void run_apart(Jobs jobs);
  void run_ended();
  void settle_trial(Verdict verdict);

  const engine::Traits traits_;
  std::unique_ptr<engine::Engine> engine_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable idle_;
  Planner planner_;
  std::int64_t pending_ = 0;
  int announced_ = 0;
  int open_runs_ = 0;
  bool closed_ = false;
};

}  // namespace despina::model
