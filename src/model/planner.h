#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "config/model_config.h"
#include "engine/engine.h"
#include "model/job.h"
#include "model/merge_trial.h"
#include "model/serve_engine.h"
#include "scheduling/cost_model.h"
#include "scheduling/inline_gate.h"
#include "scheduling/shape_queues.h"

namespace despina::model {

/// A batch that holds an instance.
struct Plan {
  Jobs jobs;
  int instance = 0;
  int width = 1;
  bool on_caller_thread = false;
};

/// How a plan went, once its instance is free again.
struct Outcome {
  int instance = 0;
  int width = 1;
  bool on_caller_thread = false;
  scheduling::RunSize size;
  Duration took{};
  bool succeeded = false;
  bool rows_differ = false;  ///< An output's first dimension was not the batch.
};

/// Decides which of one model's jobs run next, together and how wide. Has no lock, thread or clock.
class Planner {
 public:
  /// `on_trial` must lead to `settle_trial`, and may be called on any thread.
  Planner(const config::ModelConfig& config, const engine::Traits& traits, int cores,
          std::function<void(Verdict)> on_trial);

  std::size_t queued() const { return queues_.size() + formed_.size(); }

  std::size_t queued_bytes() const { return queued_bytes_; }

  /// How many runs could start now.
  int runnable() const;

  /// When `next` should be asked again though nothing else has happened.
  std::optional<TimePoint> retry_at() const { return retry_at_; }

  void add(const Shape& key, Job job);

  /// Each job will run by itself, ahead of the queue.
  void add_apart(Jobs jobs);

  /// The batch for a worker. `free_cores` lets it leave work for the others.
  std::optional<Plan> next(TimePoint now, int free_cores);

  /// The next batch, if it is known to be so short that a network thread should run it.
  std::optional<Plan> next_if_tiny(TimePoint now);

  int width_for(const Plan& plan, int offered) const;

  void finish(const Outcome& outcome);
  void settle_trial(Verdict verdict);

 private:
  enum class Merging { never, as_written, untried, on_trial, when_it_pays };
  using Lane = scheduling::ShapeQueues<Job>::Lane;

  static Merging merging_for(const config::ModelConfig& config, const engine::Traits& traits);
  scheduling::BatchLimits limits_for(const Lane& lane, int sharers);
  std::optional<Plan> plan(Jobs jobs);
  std::optional<Plan> plan_from_queue(Jobs jobs);

  const config::ModelConfig& config_;
  const engine::Traits& traits_;
  std::function<void(Verdict)> on_trial_;
  Merging merging_;
  int unclear_trials_ = 0;
  bool may_inline_;

  scheduling::ShapeQueues<Job> queues_;
  std::size_t queued_bytes_ = 0;  // In `queues_`.
  std::deque<Jobs> formed_;
  std::optional<TimePoint> retry_at_;
  std::vector<int> free_instances_;
  scheduling::CostModel costs_;
  scheduling::InlineGate inline_gate_;
  int last_width_ = 1;
};

}  // namespace despina::model
