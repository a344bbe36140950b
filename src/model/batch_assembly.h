#pragma once

#include <span>
#include <vector>

#include "model/job.h"

namespace despina::model {

/// Joins the jobs' inputs along the first dimension. Requires: their shape keys are equal.
std::vector<Tensor> merge_inputs(std::span<const Job> jobs);

/// Cuts each output into the jobs' rows, without copying; the result has one list for each job.
/// Fails if an output's first dimension is not the batch.
Result<std::vector<std::vector<Tensor>>> split_outputs(std::span<const Tensor> outputs,
                                                       std::span<const Job> jobs);

}  // namespace despina::model
