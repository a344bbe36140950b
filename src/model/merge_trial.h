#pragma once

#include <array>
#include <functional>

#include "model/job.h"

namespace despina::model {

/// Two batches that show whether a model keeps its rows apart: `sample` alone, and `sample` behind others.
///
/// A variable first dimension does not prove that it is a batch: the graph may sort, sum or normalise
/// along it. So nothing is merged on despina's own initiative until these two have agreed.
/// `verdict` is called once, on any thread, after both have run.
std::array<Jobs, 2> merge_trial(const Job& sample, std::function<void(bool rows_are_independent)> verdict);

}  // namespace despina::model
