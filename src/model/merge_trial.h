#pragma once

#include <functional>
#include <vector>

#include "model/job.h"

namespace despina::model {

enum class Verdict { rows_stay_apart, rows_mix, unclear };

/// Batches that show whether a model keeps its rows apart: variants of `sample`, each alone and all together.
///
/// A variable first dimension does not prove that it is a batch: the graph may sort, sum or normalise
/// along it. So nothing is merged on despina's own initiative until these have agreed.
/// `on_verdict` is called once, on any thread, after all have run. It is `unclear` if one failed alone.
std::vector<Jobs> merge_trial(const Job& sample, std::function<void(Verdict)> on_verdict);

}  // namespace despina::model
