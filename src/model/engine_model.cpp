#include "model/engine_model.h"

#include <utility>

#include "model/run.h"

namespace despina::model {

Result<ModelPtr> serve_engine(Identity identity, std::unique_ptr<engine::Engine> engine, Commons& commons) {
  return std::make_shared<EngineModel>(std::move(identity), std::move(engine), commons);
}

EngineModel::EngineModel(Identity identity, std::unique_ptr<engine::Engine> engine, Commons& commons)
    : Model(std::move(identity), {.reads_parameters = !engine->traits().merged}, commons),
      traits_(engine->traits()),
      engine_(std::move(engine)),
      planner_(config(), traits_, commons.executor.cores(),
               [this](Verdict verdict) { settle_trial(verdict); }) {}

void EngineModel::enqueue(std::span<Job> admitted, CallerThread thread) {
  const TimePoint now = admitted.front().arrived;
  std::vector<std::pair<Job, Error>> turned_away;
  std::unique_lock lock(mutex_);
  for (Job& job : admitted) {
    if (auto room = check_room(job)) {
      const Shape key = responder().interface().shape_key(job);
      planner_.add(key, std::move(job));
    } else {
      turned_away.emplace_back(std::move(job), std::move(room).error());
    }
  }
  if (thread == CallerThread::lend) run_tiny_batches(lock, admitted.size() - turned_away.size(), now);
  announce_work();
  lock.unlock();
  for (auto& [job, error] : turned_away) responder().refuse(job, std::move(error));
}

// Requires: the lock is held.
Result<> EngineModel::check_room(const Job& job) const {
  if (closed_) return fail(Code::unavailable, "model '{}' is unloading", config().name);
  const std::size_t queued = planner_.queued();
  if (queued == 0 ||
      (queued < max_queued_requests && planner_.queued_bytes() + job.bytes() <= commons().max_queued_bytes)) {
    return {};
  }
  return fail(Code::unavailable, "Exceeds maximum queue size for model '{}': {} requests or {} bytes",
              config().name, max_queued_requests, commons().max_queued_bytes);
}

// The caller runs no more requests than it brought, so a backlog cannot hold up its connections.
void EngineModel::run_tiny_batches(std::unique_lock<std::mutex>& lock, std::size_t requests, TimePoint now) {
  for (std::size_t done = 0; done < requests;) {
    std::optional<Plan> plan = planner_.next_if_tiny(now);
    if (!plan) return;
    done += plan->jobs.size();
    ++open_runs_;
    lock.unlock();
    execute(*std::move(plan), nullptr);
    lock.lock();
  }
}

void EngineModel::take_turn(Executor::Turn& turn) {
  std::unique_lock lock(mutex_);
  std::optional<Plan> plan = planner_.next(Clock::now(), turn.free_cores());
  announce_work();
  if (const auto time = planner_.retry_at()) commons().executor.wake_at(shared_from_this(), *time);
  if (!plan) return;
  plan->width = turn.widen([&](int offered) { return planner_.width_for(*plan, offered); });
  ++open_runs_;
  lock.unlock();
  execute(*std::move(plan), &turn);
}

void EngineModel::execute(Plan plan, Executor::Turn* turn) {
  drop_abandoned(plan.jobs);
  if (plan.jobs.empty()) {
    free_instance({.instance = plan.instance, .on_caller_thread = plan.on_caller_thread});
    return run_ended();
  }
  const auto run = std::make_shared<Run>(shared_from_this(), std::move(plan));
  run->start();
  if (turn != nullptr) turn->finish();
  run->engine_returned();
}

void EngineModel::drop_abandoned(Jobs& jobs) const {
  const TimePoint now = Clock::now();
  std::erase_if(jobs, [&](Job& job) {
    if (now >= job.request->deadline) {
      responder().fail(job, {Code::deadline_exceeded, "the deadline passed while the request was queued"});
    } else if (job.request->cancellation.stop_requested()) {
      responder().fail(job, {Code::cancelled, "the request was cancelled while it was queued"});
    } else {
      return false;
    }
    return true;
  });
}

// Requires: the lock is held.
void EngineModel::announce_work() {
  const auto queued = static_cast<std::int64_t>(planner_.queued());
  stats()->add_pending(queued - std::exchange(pending_, queued));
  const int runnable = planner_.runnable();
  // Tiny work, which never waits, stays clear of the lock that all models share.
  if (std::exchange(announced_, runnable) > 0 || runnable > 0) {
    commons().executor.set_runnable(shared_from_this(), runnable);
  }
}

void EngineModel::free_instance(const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  planner_.finish(outcome);
  // A caller that runs tiny batches goes on by itself, and announces what it leaves.
  if (!outcome.on_caller_thread) announce_work();
}

void EngineModel::run_apart(Jobs jobs) {
  const std::scoped_lock lock(mutex_);
  planner_.add_apart(std::move(jobs));
  announce_work();
}

void EngineModel::run_ended() {
  const std::scoped_lock lock(mutex_);
  --open_runs_;
  if (closed_) idle_.notify_all();
}

void EngineModel::settle_trial(Verdict verdict) {
  if (verdict == Verdict::rows_mix) {
    commons().log.write(
        telemetry::Level::info,
        std::format("'{}' did not give the same answer in a batch as alone, so its requests run one by one",
                    config().name));
  }
  const std::scoped_lock lock(mutex_);
  planner_.settle_trial(verdict);
}

void EngineModel::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  idle_.wait(lock, [this] { return open_runs_ == 0 && planner_.queued() == 0; });
  const auto engine = std::move(engine_);
  lock.unlock();
}

}  // namespace despina::model
