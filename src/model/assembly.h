#pragma once

#include <span>
#include <vector>

#include "config/ragged.h"
#include "model/job.h"

namespace despina::model {

/// Fails unless the output's first dimension is the batch.
Result<> check_rows(const Tensor& output, std::int64_t rows);

/// For an engine that takes merged requests: makes one request of a batch's jobs, and cuts its outputs apart.
class Assembly {
 public:
  /// `config` must outlive this.
  Assembly(const config::ModelConfig& config, config::RaggedBatching ragged);

  /// Whether even a job that runs alone has to pass through here.
  bool is_ragged() const {
    return !flat_inputs_.empty() || !ragged_.inputs.empty() || !ragged_.outputs.empty();
  }

  /// Joins the jobs' inputs along the first dimension, or end to end if they are ragged.
  /// Requires: their shape keys are equal.
  std::vector<Tensor> merge(std::span<const Job> jobs) const;

  /// Gives each job its share of each output, without copying.
  Result<std::vector<std::vector<Tensor>>> split(std::vector<Tensor> outputs,
                                                 std::span<const Job> jobs) const;

 private:
  Tensor describe(const config::BatchInput& input, std::span<const Job> jobs) const;
  Result<> scatter(Tensor output, const config::BatchOutput& rule, std::span<const Job> jobs,
                   std::span<std::vector<Tensor>> shares) const;

  const config::ModelConfig& config_;
  config::RaggedBatching ragged_;
  std::vector<std::string_view> flat_inputs_;
};

}  // namespace despina::model
