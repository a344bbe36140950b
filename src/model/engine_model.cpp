#include "model/engine_model.h"

#include <future>
#include <random>
#include <utility>

#include "base/sleep.h"
#include "model/pace.h"
#include "model/request_planner.h"
#include "model/responder.h"
#include "model/run.h"
#include "model/sequence_planner.h"

namespace despina::model {
namespace {

Nature nature_of(const config::ModelConfig& config, const config::RaggedBatching& ragged,
                 const engine::Traits& traits) {
  // Batch inputs tell the model where each request ends, so cutting one up could change its answer.
  const bool can_split = traits.stateless && !config.decoupled && ragged.inputs.empty();
  return {.takes_any_rows = !config.sequence_batching && (can_split || config.implied.max_batch_size),
          .reads_parameters = !traits.merged,
          .keeps_sequences = config.sequence_batching};
}

/// Far from the ids that clients count up, and different in each copy of a model.
std::uint64_t random_first_id() {
  std::random_device random;
  return std::uniform_int_distribution<std::uint64_t>(1ULL << 61, 1ULL << 62)(random);
}

}  // namespace

EngineModel::EngineModel(Identity identity, Extras extras, std::unique_ptr<engine::Engine> engine,
                         Commons& commons)
    : Model(identity, nature_of(identity.config, extras.ragged, engine->traits()), commons),
      traits_(engine->traits()),
      assembly_(config(), std::move(extras.ragged)),
      sequence_tensors_(std::move(extras.sequences)),
      engine_(std::move(engine)) {
  const Planner::Setting setting{config(), traits_, responder().interface(), commons.executor.cores(),
                                 commons.max_queued_bytes};
  if (sequence_tensors_) {
    auto planner = std::make_unique<SequencePlanner>(setting, *sequence_tensors_, random_first_id());
    sequences_ = planner.get();
    planner_ = std::move(planner);
  } else {
    planner_ = std::make_unique<RequestPlanner>(setting, [this](Verdict verdict) { settle_trial(verdict); });
  }
}

Result<> EngineModel::join_rate_limiter() {
  const Lock lock(mutex_);
  resource_holders_ = TRY(commons().rate_limiter.join(config(), planner_->instances(), shared_from_this()));
  announce_work();
  return {};
}

void EngineModel::enqueue(std::span<Job> jobs, CallerThread thread) {
  const TimePoint now = jobs.front().arrived;
  std::vector<Dropped> turned_away;
  Lock lock(mutex_);
  for (Job& job : jobs) {
    Result<> added =
        closed_ ? fail(Code::unavailable, "model '{}' is unloading", config().name) : planner_->add(job);
    if (!added) turned_away.push_back({std::move(job), std::move(added).error()});
  }
  if (thread == CallerThread::lend) run_tiny_batches(lock, jobs.size() - turned_away.size(), now);
  settle(std::move(lock));
  for (auto& [job, error] : turned_away) responder().refuse(job, std::move(error));
}

// The caller runs no more requests than it brought, so a backlog cannot hold up its connections.
void EngineModel::run_tiny_batches(Lock& lock, std::size_t requests, TimePoint now) {
  if (!resource_holders_.empty()) return;
  for (std::size_t done = 0; done < requests;) {
    std::optional<Plan> plan = planner_->next_if_tiny(now);
    if (!plan) return;
    done += std::ranges::count(plan->jobs, false, &Job::dummy);
    ++work_in_hand_;
    lock.unlock();
    execute(*std::move(plan), nullptr);
    lock.lock();
  }
}

void EngineModel::take_turn(Executor::Turn& turn) {
  Lock lock(mutex_);
  std::optional<Plan> plan = planner_->next(Clock::now(), turn.free_cores());
  announce_work();
  if (plan) {
    plan->width = turn.widen([&](int offered) { return planner_->width_for(*plan, offered); });
    ++work_in_hand_;
  }
  end_dropped_jobs(std::move(lock));
  if (plan) execute(*std::move(plan), &turn);
}

void EngineModel::on_alarm() {
  Lock lock(mutex_);
  alarm_at_ = TimePoint::max();
  planner_->advance(Clock::now());
  settle(std::move(lock));
}

void EngineModel::execute(Plan plan, Executor::Turn* turn) {
  const auto run = std::make_shared<Run>(shared_from_this(), std::move(plan));
  run->start();
  if (turn != nullptr) turn->finish();
  run->engine_returned();
}

// Requires: the lock is held.
void EngineModel::announce_work() {
  const auto queued = static_cast<std::int64_t>(planner_->queued());
  if (queued != counted_as_pending_)
    stats()->add_pending(queued - std::exchange(counted_as_pending_, queued));
  if (!resource_holders_.empty()) commons().rate_limiter.update(resource_holders_, *planner_);

  // Tiny work, which never waits, stays clear of the locks that all models share.
  const int runnable = planner_->runnable();
  if (std::exchange(announced_, runnable) > 0 || runnable > 0) {
    commons().executor.set_runnable(shared_from_this(), runnable);
  }
  if (const TimePoint next = planner_->next_event(); next < alarm_at_) {
    alarm_at_ = next;
    commons().alarms.set(shared_from_this(), next);
  }
}

void EngineModel::end_dropped_jobs(Lock lock) {
  for (std::vector<Dropped> dropped; !(dropped = planner_->take_dropped()).empty();) {
    ++work_in_hand_;
    lock.unlock();
    for (auto& [job, error] : std::exchange(dropped, {})) responder().fail(job, std::move(error));
    lock.lock();
    --work_in_hand_;
  }
  if (winding_down_) quieter_.notify_all();
}

void EngineModel::settle(Lock lock) {
  announce_work();
  end_dropped_jobs(std::move(lock));
}

void EngineModel::free_instance(const Outcome& outcome, std::span<Job> jobs) {
  const Lock lock(mutex_);
  planner_->finish(outcome, jobs);
  if (!resource_holders_.empty()) commons().rate_limiter.finish(resource_holders_[outcome.instance]);
  // A caller that runs tiny batches goes on by itself, and announces what it leaves.
  if (!outcome.on_caller_thread) announce_work();
}

void EngineModel::run_apart(Jobs jobs) {
  const Lock lock(mutex_);
  for (Job& job : jobs) {
    if (!job.dummy) planner_->add_formed({std::from_range, std::span(&job, 1) | std::views::as_rvalue});
  }
  announce_work();
}

// An iterative request waits outside the queue until its reader has caught up, and holds up no other.
void EngineModel::hold_back_for_slow_readers(Jobs& jobs) {
  if (!config().decoupled) return;
  std::erase_if(jobs, [&](Job& job) {
    if (!job.step || job.step->fate != Step::Fate::again) return false;
    const auto held = std::make_shared<Job>(std::move(job));
    Lock lock(mutex_);  // Counts the job before it can be resumed.
    const bool has_room = held->pace->has_room([self = shared_from_this(), held] {
      Lock resumed(self->mutex_);
      --self->work_in_hand_;
      self->sequences_->end_step(*held, Clock::now());
      self->settle(std::move(resumed));
    });
    if (has_room) {
      job = std::move(*held);
    } else {
      ++work_in_hand_;
    }
    return !has_room;
  });
}

void EngineModel::work_ended() {
  Lock lock(mutex_);
  --work_in_hand_;
  end_dropped_jobs(std::move(lock));
}

void EngineModel::settle_trial(Verdict verdict) {
  if (verdict == Verdict::rows_mix) {
    commons().log.write(
        telemetry::Level::info,
        std::format("'{}' did not give the same answer in a batch as alone, so its requests run one by one",
                    config().name));
  }
  const Lock lock(mutex_);
  dynamic_cast<RequestPlanner&>(*planner_).settle_trial(verdict);
}

Result<> EngineModel::run_sample(std::span<const Tensor> inputs, int count, int instance) {
  std::vector<std::future<Result<>>> outcomes;
  Jobs jobs;
  for (count = planner_->can_share_runs() ? count : 1; count > 0; --count) {
    auto request = std::make_unique<Request>();
    std::vector<Tensor> controls;
    for (const Tensor& input : inputs) {
      const bool is_own = std::ranges::contains(config().inputs, input.name, &config::TensorConfig::name);
      (is_own ? request->inputs : controls).push_back(input);
    }
    request->accepts_many_responses = true;
    std::promise<Result<>> promise;
    outcomes.push_back(promise.get_future());
    request->on_response = [promise = std::move(promise), outcome = Result<>()](Response&& response) mutable {
      if (response.error) outcome = std::unexpected(*std::move(response.error));
      if (response.last) promise.set_value(outcome);
    };
    Request& admitted = *jobs.emplace_back(TRY(responder().interface().admit(request, Clock::now()))).request;
    admitted.inputs.append_range(controls);
    if (sequence_tensors_) sequence_tensors_->add_initial_states(admitted);
  }

  Lock lock(mutex_);
  planner_->add_formed(std::move(jobs), instance);
  settle(std::move(lock));
  for (auto& outcome : outcomes) TRY(outcome.get());
  return {};
}

void EngineModel::inherit_sequences(Model& predecessor) {
  auto* earlier = dynamic_cast<EngineModel*>(&predecessor);
  if (sequences_ == nullptr || earlier == nullptr || earlier->sequences_ == nullptr) return;
  predecessors_.push_back(earlier->weak_from_this());
  std::ranges::remove_copy_if(earlier->predecessors_, std::back_inserter(predecessors_),
                              &std::weak_ptr<EngineModel>::expired);
}

bool EngineModel::hand_back(RequestPtr& request) {
  const SequencePosition& position = request->sequence;
  for (const std::weak_ptr<EngineModel>& each : predecessors_) {
    const std::shared_ptr<EngineModel> earlier = each.lock();
    if (!earlier || request->version.value_or(earlier->version()) != earlier->version()) continue;
    if (position.start) {
      earlier->close_sequence(position.id);
    } else if (earlier->has_open_sequence(position.id)) {
      earlier->submit({&request, 1}, CallerThread::keep);
      return true;
    }
  }
  return false;
}

bool EngineModel::has_open_sequence(const SequenceId& id) {
  const Lock lock(mutex_);
  return sequences_->is_open(id);
}

void EngineModel::close_sequence(const SequenceId& id) {
  Lock lock(mutex_);
  sequences_->close_sequence(id);
  settle(std::move(lock));
}

void EngineModel::finish_sequences(const std::stop_token& stop, TimePoint deadline) {
  if (sequences_ == nullptr) return;
  Lock lock(mutex_);
  winding_down_ = true;
  sequences_->refuse_new_sequences();
  sleep_until(quieter_, lock, stop, deadline, [this] { return !sequences_->has_sequences(); });
}

void EngineModel::close() {
  Lock lock(mutex_);
  winding_down_ = closed_ = true;
  planner_->close();
  announce_work();
  quieter_.wait(lock, [this] { return work_in_hand_ == 0 && planner_->queued() == 0; });
  commons().rate_limiter.leave(std::exchange(resource_holders_, {}));
  commons().alarms.cancel(*this);
  const auto engine = std::move(engine_);
  lock.unlock();
}

}  // namespace despina::model
