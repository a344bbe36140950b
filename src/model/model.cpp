#include "model/model.h"

#include <utility>

#include "model/run.h"

namespace despina::model {

Model::Model(config::ModelConfig config, std::int64_t version, std::unique_ptr<engine::Engine> engine,
             std::size_t max_queued_bytes, Executor& executor, const telemetry::Logger& log)
    : config_(std::move(config)),
      version_(version),
      max_queued_bytes_(max_queued_bytes),
      traits_(engine->traits()),
      interface_(config_),
      executor_(executor),
      log_(log),
      responder_(config_.name, version, interface_, stats_, log),
      engine_(std::move(engine)),
      planner_(config_, traits_, executor.cores(), [this](Verdict verdict) { settle_trial(verdict); }) {}

void Model::submit(std::span<RequestPtr> requests, CallerThread thread) {
  const TimePoint now = Clock::now();
  boost::container::small_vector<std::pair<Shape, Job>, 8> admitted;
  for (RequestPtr& request : requests) {
    if (auto job = within_memory([&] { return interface_.admit(request, now); })) {
      Shape key = interface_.shape_key(*job);
      admitted.emplace_back(std::move(key), *std::move(job));
    } else {
      refuse(*request, std::move(job).error());
    }
  }

  std::vector<std::pair<RequestPtr, Error>> turned_away;
  std::unique_lock lock(mutex_);
  for (auto& [key, job] : admitted) {
    if (auto room = check_room(job)) {
      planner_.add(key, std::move(job));
    } else {
      turned_away.emplace_back(std::move(job.request), std::move(room).error());
    }
  }
  if (thread == CallerThread::lend) run_tiny_batches(lock, admitted.size() - turned_away.size(), now);
  announce_work();
  lock.unlock();
  for (auto& [request, error] : turned_away) refuse(*request, std::move(error));
}

// Requires: the lock is held.
Result<> Model::check_room(const Job& job) const {
  if (closed_) return fail(Code::unavailable, "model '{}' is unloading", config_.name);
  const std::size_t queued = planner_.queued();
  if (queued == 0 ||
      (queued < max_queued_requests && planner_.queued_bytes() + job.bytes() <= max_queued_bytes_)) {
    return {};
  }
  return fail(Code::unavailable, "Exceeds maximum queue size for model '{}': {} requests or {} bytes",
              config_.name, max_queued_requests, max_queued_bytes_);
}

// The caller runs no more requests than it brought, so a backlog cannot hold up its connections.
void Model::run_tiny_batches(std::unique_lock<std::mutex>& lock, std::size_t requests, TimePoint now) {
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

void Model::take_turn(Executor::Turn& turn) {
  std::unique_lock lock(mutex_);
  std::optional<Plan> plan = planner_.next(Clock::now(), turn.free_cores());
  announce_work();
  if (const auto time = planner_.retry_at()) executor_.wake_at(shared_from_this(), *time);
  if (!plan) return;
  plan->width = turn.widen([&](int offered) { return planner_.width_for(*plan, offered); });
  ++open_runs_;
  lock.unlock();
  execute(*std::move(plan), &turn);
}

void Model::execute(Plan plan, Executor::Turn* turn) {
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

void Model::drop_abandoned(Jobs& jobs) const {
  const TimePoint now = Clock::now();
  std::erase_if(jobs, [&](Job& job) {
    if (now >= job.request->deadline) {
      responder_.fail(job, {Code::deadline_exceeded, "the deadline passed while the request was queued"});
    } else if (job.request->cancellation.stop_requested()) {
      responder_.fail(job, {Code::cancelled, "the request was cancelled while it was queued"});
    } else {
      return false;
    }
    return true;
  });
}

void Model::refuse(Request& request, Error error) const {
  log_.write(telemetry::Level::verbose, error.message, request.id);
  error.message.insert(0, std::format("[request id: {}] ", request.id.empty() ? "<id_unknown>" : request.id));
  despina::refuse(request, std::move(error));
}

// Requires: the lock is held.
void Model::announce_work() {
  stats_.set_pending(planner_.queued());
  const int runnable = planner_.runnable();
  // Tiny work, which never waits, stays clear of the lock that all models share.
  if (std::exchange(announced_, runnable) > 0 || runnable > 0) {
    executor_.set_runnable(shared_from_this(), runnable);
  }
}

void Model::free_instance(const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  planner_.finish(outcome);
  // A caller that runs tiny batches goes on by itself, and announces what it leaves.
  if (!outcome.on_caller_thread) announce_work();
}

void Model::run_apart(Jobs jobs) {
  const std::scoped_lock lock(mutex_);
  planner_.add_apart(std::move(jobs));
  announce_work();
}

void Model::run_ended() {
  const std::scoped_lock lock(mutex_);
  --open_runs_;
  if (closed_) idle_.notify_all();
}

void Model::settle_trial(Verdict verdict) {
  if (verdict == Verdict::rows_mix) {
    log_.write(
        telemetry::Level::info,
        std::format("'{}' did not give the same answer in a batch as alone, so its requests run one by one",
                    config_.name));
  }
  const std::scoped_lock lock(mutex_);
  planner_.settle_trial(verdict);
}

void Model::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  idle_.wait(lock, [this] { return open_runs_ == 0 && planner_.queued() == 0; });
  const auto engine = std::move(engine_);
  lock.unlock();
}

}  // namespace despina::model
