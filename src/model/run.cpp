#include "model/run.h"

#include <ranges>

#include "model/batch_assembly.h"
#include "model/engine_model.h"

namespace despina::model {

Run::Run(std::shared_ptr<EngineModel> model, Plan plan) : model_(std::move(model)), plan_(std::move(plan)) {}

void Run::prepare_calls() {
  const Jobs& jobs = plan_.jobs;
  // A tiny run is over before a cancellation could help, so the engine need not watch for one.
  for (const Job& job : jobs) {
    callers_.push_back(plan_.on_caller_thread ? std::stop_token() : job.request->cancellation);
  }

  const bool merges = model_->traits_.merged;
  const std::size_t jobs_per_call = merges ? jobs.size() : 1;
  output_names_.reserve(jobs.size() / jobs_per_call);
  for (std::size_t first = 0; first < jobs.size(); first += jobs_per_call) {
    const auto members = std::span(jobs).subspan(first, jobs_per_call);
    const Request& request = *jobs[first].request;
    engine::Call call{
        .id = &request.id,
        .inputs = request.inputs,
        .output_names = output_names_.emplace_back(model_->responder().interface().wanted_outputs(members)),
        .callers = std::span(callers_).subspan(first, jobs_per_call)};
    // A merged engine gets none even from a request that is alone, or load would change its answer.
    if (!merges) {
      call.parameters = request.parameters;
      call.origin = &request;
    }
    for (const Job& job : members) call.deadline = std::max(call.deadline, job.request->deadline);
    calls_.push_back(call);
  }
  unanswered_ = calls_.size();
}

void Run::start() {
  if (plan_.on_caller_thread) cpu_time_at_start_ = thread_cpu_time();
  times_.started = Clock::now();
  prepare_calls();
  const Result<> gathered = within_memory([&]() -> Result<> {
    if (merged()) calls_.front().inputs = merged_inputs_ = merge_inputs(plan_.jobs);
    return {};
  });
  times_.engine_called = Clock::now();
  if (!gathered) return respond(0, {.error = gathered.error()});
  model_->engine_->run(
      {.sink = shared_from_this(), .calls = calls_, .instance = plan_.instance, .width = plan_.width});
}

void Run::engine_returned() {
  std::unique_lock lock(mutex_);
  returned_ = true;
  advance(std::move(lock));
}

void Run::release_instance() {
  std::unique_lock lock(mutex_);
  release_asked_ = true;
  advance(std::move(lock));
}

void Run::requeue(std::size_t call) {
  respond(call, {.error = Error{Code::unsupported, "iterative sequences are not supported yet"}});
}

bool Run::has_room(std::size_t /*call*/, std::move_only_function<void()> /*resume*/) { return true; }

void Run::respond(std::size_t call, Response&& response) {
  const RunTimes times{times_.started, times_.engine_called, Clock::now()};
  if (!response.last) {
    if (model_->config().decoupled) {
      return model_->responder().respond(plan_.jobs[call], std::move(response), times);
    }
    model_->commons().log.write(
        telemetry::Level::error,
        std::format("'{}' is not decoupled, so only its last response counts", model_->config().name));
    return;
  }

  std::unique_lock lock(mutex_);
  any_succeeded_ = any_succeeded_ || !response.error;
  if (--unanswered_ > 0) {
    // Under the lock, so that the run cannot end while this answer is on its way.
    return model_->responder().respond(plan_.jobs[call], std::move(response), times);
  }
  times_.engine_answered = times.engine_answered;
  closing_answer_.emplace(call, std::move(response));
  advance(std::move(lock));
}

void Run::advance(std::unique_lock<std::mutex> lock) {
  if (!returned_) return;
  const bool ended = closing_answer_.has_value();
  if (instance_held_ && (ended || release_asked_)) {
    instance_held_ = false;
    model_->free_instance(outcome(ended ? times_.engine_answered : Clock::now(), any_succeeded_));
  }
  lock.unlock();
  if (ended) end();
}

Outcome Run::outcome(TimePoint until, bool succeeded) const {
  Duration took = until - times_.started;
  if (plan_.on_caller_thread && took >= scheduling::InlineGate::overrun) {
    took = thread_cpu_time() - cpu_time_at_start_;  // Being preempted is not the model's doing.
  }
  const scheduling::RunSize size = size_of(plan_.jobs);
  const auto has_other_rows = [&](const Tensor& output) {
    return output.shape.empty() || output.shape[0] != size.rows;
  };
  const bool rows_differ =
      closing_answer_ && std::ranges::any_of(closing_answer_->response.outputs, has_other_rows);
  return {plan_.instance, plan_.width, plan_.on_caller_thread, size, took, succeeded, rows_differ};
}

void Run::end() {
  auto& [call, response] = *closing_answer_;
  if (merged()) {
    share_out(std::move(response));
  } else {
    if (any_succeeded_) count_execution();
    model_->responder().respond(plan_.jobs[call], std::move(response), times_);
  }
  model_->run_ended();
}

void Run::share_out(Response response) {
  auto shares =
      response.error ? std::unexpected(*response.error) : split_outputs(response.outputs, plan_.jobs);
  if (shares) {
    count_execution();
    for (auto&& [job, outputs] : std::views::zip(plan_.jobs, *shares)) {
      model_->responder().respond(job, {.outputs = std::move(outputs), .parameters = response.parameters},
                                  times_);
    }
  } else if (model_->traits_.stateless && !plan_.jobs.front().trial) {
    // One request may have spoilt the batch. Alone, each gets the answer that is its own.
    model_->run_apart(std::move(plan_.jobs));
  } else {
    for (Job& job : plan_.jobs) model_->responder().respond(job, {.error = shares.error()}, times_);
  }
}

void Run::count_execution() const {
  if (plan_.jobs.front().trial) return;
  model_->stats()->record_execution(size_of(plan_.jobs).rows, plan_.width, plan_.on_caller_thread,
                                    times_.until(Clock::now()));
}

}  // namespace despina::model
