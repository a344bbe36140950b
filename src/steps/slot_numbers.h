#pragma once

#include <cstdint>
#include <vector>

#include "engine/engine.h"

namespace despina::steps {

/// One number for each open sequence. They go by instance and slot and not by id, because nothing tells an
/// engine that a sequence was abandoned.
///
/// Threads: use it only inside `Engine::run`.
class SlotNumbers {
 public:
  explicit SlotNumbers(int instances) : numbers_(instances) {}

  std::uint32_t& of(const engine::Batch& batch, const engine::Call& call) {
    std::vector<std::uint32_t>& numbers = numbers_[batch.instance];
    if (call.slot >= numbers.size()) numbers.resize(call.slot + 1);
    return numbers[call.slot];
  }

 private:
  std::vector<std::vector<std::uint32_t>> numbers_;
};

}  // namespace despina::steps
