#include "model/planner.h"

#include <algorithm>
#include <bit>

namespace despina::model {

int instance_count(const config::ModelConfig& config, bool stateless, int cores) {
  int count = 0;
  for (const config::InstanceGroup& group : config.instance_groups) count += group.passive ? 0 : group.count;
  return std::max(count, stateless && config.implied.instance_count ? cores : 1);
}

Planner::Planner(const config::ModelConfig& config, const engine::Traits& traits, int cores,
                 std::function<void(Verdict)> on_trial)
    : config_(config),
      traits_(traits),
      on_trial_(std::move(on_trial)),
      merging_(merging_for(config, traits)),
      may_inline_(
          traits.stateless && traits.predictable && !config.decoupled &&
          (merging_ != Merging::as_written || config.dynamic_batching->max_delay == Duration::zero())) {
  for (int instance = instance_count(config, traits.stateless, cores); instance-- > 0;) {
    free_instances_.push_back(instance);
  }
}

Planner::Merging Planner::merging_for(const config::ModelConfig& config, const engine::Traits& traits) {
  if (!config.dynamic_batching || config.max_batch_size == 0) return Merging::never;
  if (traits.merged && config.decoupled) return Merging::never;  // Such responses cannot be cut apart.
  if (!config.implied.dynamic_batching || !traits.merged || !traits.stateless) return Merging::as_written;
  return traits.rows_may_mix ? Merging::never : Merging::untried;
}

int Planner::runnable() const {
  std::size_t queued_batches = queues_.size();
  if (merging_ == Merging::as_written) {
    // Requests that will share a run must not count as several, or that run is given too few threads.
    const auto full_batches =
        static_cast<std::size_t>((queues_.rows() + config_.max_batch_size - 1) / config_.max_batch_size);
    queued_batches = std::min(queued_batches, std::max(queues_.lane_count(), full_batches));
  }
  const std::size_t batches = formed_.size() + (retry_at_ ? 0 : queued_batches);
  return static_cast<int>(std::min(batches, free_instances_.size()));
}

void Planner::add(const Shape& key, Job job) {
  queued_bytes_ += job.bytes();
  queues_.push(key, std::move(job));
  retry_at_.reset();
}

void Planner::add_apart(Jobs jobs) {
  for (Job& job : jobs) formed_.emplace_back().push_back(std::move(job));
}

scheduling::BatchLimits Planner::limits_for(const Lane& lane, int sharers) {
  if (merging_ == Merging::as_written) {
    return {config_.max_batch_size, config_.dynamic_batching->preferred_sizes,
            config_.dynamic_batching->max_delay};
  }
  if (merging_ == Merging::never || merging_ == Merging::on_trial || lane.size() == 1) return {};

  const Job& first = lane.front();
  const auto fair_share = static_cast<std::int64_t>((lane.size() + sharers - 1) / sharers) * first.rows;
  std::int64_t rows = costs_.rows_worth_merging(first.size(), last_width_);
  if (sharers > 1 && rows > first.rows) rows = std::min(rows, fair_share);
  if (!config_.implied.max_batch_size) rows = std::min<std::int64_t>(rows, config_.max_batch_size);
  if (merging_ == Merging::when_it_pays) return {.max_rows = rows};

  if (rows > first.rows) {
    merging_ = Merging::on_trial;
    for (Jobs& batch : merge_trial(first, on_trial_)) formed_.push_back(std::move(batch));
  }
  return {};
}

std::optional<Plan> Planner::plan(Jobs jobs) {
  if (jobs.empty()) return std::nullopt;
  const int instance = free_instances_.back();
  free_instances_.pop_back();
  return Plan{.jobs = std::move(jobs), .instance = instance};
}

std::optional<Plan> Planner::plan_from_queue(Jobs jobs) {
  for (const Job& job : jobs) queued_bytes_ -= job.bytes();
  return plan(std::move(jobs));
}

std::optional<Plan> Planner::next(TimePoint now, int free_cores) {
  retry_at_.reset();
  if (free_instances_.empty()) return std::nullopt;
  if (!formed_.empty()) {
    Jobs jobs = std::move(formed_.front());
    formed_.pop_front();
    return plan(std::move(jobs));
  }
  const int sharers = std::min(free_cores, static_cast<int>(free_instances_.size()));
  auto next = queues_.take(now, [&](const Lane& lane) { return limits_for(lane, sharers); });
  retry_at_ = next.retry_at;
  return plan_from_queue(std::move(next.batch));
}

std::optional<Plan> Planner::next_if_tiny(TimePoint now) {
  if (!may_inline_ || !inline_gate_.is_open() || queues_.empty() || free_instances_.empty()) {
    return std::nullopt;
  }
  const std::int64_t tiny_rows = costs_.tiny_rows(queues_.oldest().row_bytes);
  if (tiny_rows == 0 || queues_.oldest().rows > tiny_rows) return std::nullopt;

  auto next = queues_.take(now, [&](const Lane& lane) {
    // Twice the rows cost at most twice the time, and are how a larger size gets measured.
    scheduling::BatchLimits limits = limits_for(lane, 1);
    limits.max_rows = std::min(limits.max_rows, 2 * tiny_rows);
    return limits;
  });
  std::optional<Plan> tiny = plan_from_queue(std::move(next.batch));
  if (tiny) tiny->on_caller_thread = true;
  return tiny;
}

int Planner::width_for(const Plan& plan, int offered) const {
  if (traits_.fixed_width) return traits_.max_width;
  if (offered > traits_.max_width) {
    offered = static_cast<int>(std::bit_floor(static_cast<unsigned>(traits_.max_width)));
  }
  return costs_.useful_width(size_of(plan.jobs), offered);
}

void Planner::finish(const Outcome& outcome) {
  free_instances_.push_back(outcome.instance);
  if (outcome.on_caller_thread) {
    inline_gate_.record_inline(outcome.took);
  } else {
    inline_gate_.record_elsewhere(outcome.took);
  }
  if (outcome.rows_differ && merging_ != Merging::as_written) merging_ = Merging::never;
  if (!outcome.succeeded) return;
  costs_.record(outcome.size, outcome.width, outcome.took);
  last_width_ = outcome.width;
}

void Planner::settle_trial(Verdict verdict) {
  constexpr int max_trials = 8;
  if (merging_ != Merging::on_trial) return;
  if (verdict == Verdict::unclear && ++unclear_trials_ < max_trials) {
    merging_ = Merging::untried;  // The sample may have been a bad request.
  } else {
    merging_ = verdict == Verdict::rows_stay_apart ? Merging::when_it_pays : Merging::never;
  }
}

}  // namespace despina::model
