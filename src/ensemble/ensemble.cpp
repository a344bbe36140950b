#include "ensemble/ensemble.h"

#include <ranges>

#include "ensemble/passage.h"
#include "ensemble/wave.h"
#include "model/commons.h"
#include "model/responder.h"

namespace despina::ensemble {
namespace {

model::Nature nature_of(std::span<const Ensemble::Step> steps) {
  model::Nature whole{.takes_any_rows = true};
  for (const Ensemble::Step& step : steps) {
    const model::Nature& part = step.model->nature();
    whole.takes_any_rows &= part.takes_any_rows || step.model->config().max_batch_size == 0;
    whole.reads_parameters |= part.reads_parameters;
    whole.keeps_sequences |= part.keeps_sequences;
  }
  return whole;
}

}  // namespace

Ensemble::Ensemble(model::Identity identity, Graph graph, std::vector<Step> steps, model::Commons& commons)
    : Model(std::move(identity), nature_of(steps), commons),
      graph_(std::move(graph)),
      steps_(std::move(steps)) {
  for (const auto& [index, node] : std::views::enumerate(graph_.nodes)) {
    if (node.kind != Graph::Kind::step || !steps_[node.step].model->nature().keeps_sequences) continue;
    sequence_nodes_.push_back(index);
  }
}

// The sequences themselves live in the steps. Only their order must hold across the change.
void Ensemble::inherit_sequences(Model& predecessor) {
  if (const auto* before = dynamic_cast<Ensemble*>(&predecessor)) order_ = before->order_;
}

void Ensemble::enqueue(std::span<model::Job> jobs, CallerThread thread) {
  Wave wave(thread);
  for (model::Job& job : jobs) {
    if (auto room = take_room(job); !room) {
      responder().refuse(job, std::move(room).error());
      continue;
    }
    auto passage = std::make_shared<Passage>(shared_from_this(), std::move(job));
    passage->line_up();
    wave.add(std::move(passage));
  }
  wave.run();
}

// The steps' queues have limits of their own, but a request that waits for its sequence is in none of them.
Result<> Ensemble::take_room(const model::Job& job) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return fail(Code::unavailable, "model '{}' is unloading", config().name);
  const std::size_t max_bytes = commons().max_queued_bytes;
  if (open_requests_ == max_open_requests || (open_requests_ > 0 && open_bytes_ + job.bytes() > max_bytes)) {
    return fail(Code::unavailable, "ensemble '{}' is at its limit of {} open requests or {} bytes",
                config().name, max_open_requests, max_bytes);
  }
  ++open_requests_;
  open_bytes_ += job.bytes();
  return {};
}

void Ensemble::note_ended(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  open_bytes_ -= bytes;
  if (--open_requests_ == 0 && closed_) idle_.notify_all();
}

void Ensemble::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  idle_.wait(lock, [this] { return open_requests_ == 0; });
  const std::vector<Step> steps = std::exchange(steps_, {});
  lock.unlock();
}

}  // namespace despina::ensemble
