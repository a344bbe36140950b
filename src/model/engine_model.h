#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/engine.h"
#include "model/assembly.h"
#include "model/commons.h"
#include "model/merge_trial.h"
#include "model/model.h"
#include "model/planner.h"
#include "model/sequence_tensors.h"

namespace despina::model {

class SequencePlanner;

/// A model that runs on an engine. It puts a lock, a clock and threads around its `Planner`.
class EngineModel final : public Model,
                          public Executor::Source,
                          public Alarms::Listener,
                          public std::enable_shared_from_this<EngineModel> {
 public:
  /// The blocks of the config that not every model has.
  struct Extras {
    config::RaggedBatching ragged;
    std::optional<config::SequenceBatching> sequences;
  };

  EngineModel(Identity identity, Extras extras, std::unique_ptr<engine::Engine> engine, Commons& commons);

  /// Call it once, before anything else.
  Result<> join_rate_limiter();

  /// Runs `count` copies of a request with these inputs as one batch on `instance`, and waits for them.
  Result<> run_sample(std::span<const Tensor> inputs, int count, int instance);

  void inherit_sequences(Model& predecessor) override;
  void finish_sequences(const std::stop_token& stop, TimePoint deadline) override;
  void close() override;

 private:
  friend class Run;
  using Lock = std::unique_lock<std::mutex>;

  bool hand_back(RequestPtr& request) override;
  void enqueue(std::span<Job> jobs, CallerThread thread) override;
  void take_turn(Executor::Turn& turn) override;
  void on_alarm() override;

  void run_tiny_batches(Lock& lock, std::size_t requests, TimePoint now);
  void execute(Plan plan, Executor::Turn* turn);
  void announce_work();
  void end_dropped_jobs(Lock lock);
  void settle(Lock lock);
  void settle_trial(Verdict verdict);
  bool has_open_sequence(const SequenceId& id);
  void close_sequence(const SequenceId& id);

  // For `Run`.
  void free_instance(const Outcome& outcome, std::span<Job> jobs);
  void run_apart(Jobs jobs);
  void hold_back_for_slow_readers(Jobs& jobs);
  void work_ended();

  const engine::Traits traits_;
  const Assembly assembly_;
  const std::optional<SequenceTensors> sequence_tensors_;
  std::unique_ptr<engine::Engine> engine_;
  std::vector<std::weak_ptr<EngineModel>> predecessors_;  // The latest first. Fixed once requests come.

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable_any quieter_;
  std::unique_ptr<Planner> planner_;
  SequencePlanner* sequences_ = nullptr;  // The planner, if it is of that kind.
  RateLimiter::Holders resource_holders_;
  TimePoint alarm_at_ = TimePoint::max();
  std::int64_t counted_as_pending_ = 0;
  int announced_ = 0;
  int work_in_hand_ = 0;  // Whatever is outside the planner and still has a response to give.
  bool winding_down_ = false;
  bool closed_ = false;
};

}  // namespace despina::model
