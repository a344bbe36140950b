#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "inference/request.h"
#include "scheduling/cost_model.h"

namespace despina::model {

/// A request that fits its model: its inputs are in the config's order and the engine's shapes.
struct Job {
  RequestPtr request;
  std::int64_t rows = 1;  ///< 1 if the model has no batch dimension.
  std::size_t row_bytes = 0;
  TimePoint arrived;
  std::uint64_t ticket = 0;
  bool trial = false;  ///< Made by the server for a `MergeTrial`: never counted, never run again.

  std::size_t bytes() const { return row_bytes * rows; }
  scheduling::RunSize size() const { return {row_bytes, rows}; }
};

using Jobs = std::vector<Job>;

/// Requires: not empty, and all of one shape.
inline scheduling::RunSize size_of(std::span<const Job> jobs) {
  scheduling::RunSize size{jobs.front().row_bytes, 0};
  for (const Job& job : jobs) size.rows += job.rows;
  return size;
}

}  // namespace despina::model
