#pragma once

#include <cstdint>

#include "base/clock.h"

namespace despina::scheduling {

/// Guards the network threads against a model that was measured as tiny and turns out not to be.
///
/// One overrun closes the gate. A virtual machine can stall any thread, so it opens again after a long
/// row of short runs elsewhere; that row doubles with each overrun.
class InlineGate {
 public:
  static constexpr std::chrono::milliseconds overrun{2};

  bool is_open() const { return short_runs_owed_ == 0; }

  /// `took` should leave out time when the thread was preempted.
  void record_inline(Duration took) {
    if (took < overrun || !is_open()) return;
    penalty_ *= 2;
    short_runs_owed_ = penalty_;
  }

  void record_elsewhere(Duration took) {
    if (!is_open()) short_runs_owed_ = took < overrun ? short_runs_owed_ - 1 : penalty_;
  }

 private:
  std::uint64_t penalty_ = 64;
  std::uint64_t short_runs_owed_ = 0;
};

}  // namespace despina::scheduling
