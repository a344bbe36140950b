#pragma once

#include <optional>
#include <span>
#include <vector>

#include "config/sequences.h"
#include "model/job.h"

namespace despina::model {

/// The tensors that the server adds to each step of a sequence, and those that it takes from the answer.
class SequenceTensors {
 public:
  /// What a sequence keeps between its steps.
  struct Memory {
    std::optional<Tensor> id;
    std::vector<Tensor> states;
  };

  explicit SequenceTensors(config::SequenceBatching batching) : batching_(std::move(batching)) {}

  const config::SequenceBatching& batching() const { return batching_; }

  /// Whether ids are text, if the model is told them at all.
  std::optional<bool> takes_text_ids() const;

  Memory start(const SequenceId& id) const;
  void add_inputs(Request& request, const Memory& memory) const;

  /// For a warm-up, whose sample gives all controls and perhaps some states.
  void add_sample_inputs(Request& request, std::span<const Tensor> given) const;

  /// A job shaped like `step` that says it is not ready, for a slot that has nothing to do.
  Job filler_like(const Job& step) const;

  /// Adds the outputs that renew a state, if they are not among `names` yet.
  void add_output_names(std::vector<const char*>& names) const;

  /// Notes in `step` the states that `outputs` renew. A `shared` output is part of a larger buffer.
  Result<> keep_states(Step& step, std::span<const Tensor> outputs, bool shared) const;

 private:
  config::SequenceBatching batching_;
};

}  // namespace despina::model
