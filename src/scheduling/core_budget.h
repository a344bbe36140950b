#pragma once

#include <algorithm>

#include "base/clock.h"

namespace despina::scheduling {

/// Shares the cores among runs: wide when the server is idle, narrow when it is busy.
///
/// A run starts on one core and may then widen once. `waiting` is always the number of further runs
/// that could start now if there were cores for them.
class CoreBudget {
 public:
  explicit CoreBudget(int cores) : cores_(cores), free_(cores) {}

  int cores() const { return cores_; }
  int free() const { return std::max(free_, 0); }

  /// Requires: `free() > 0`.
  void start();

  /// The width to offer a run that has just started: a power of two, or the whole budget.
  int fair_width(int waiting, TimePoint now) const;

  /// A width that the user fixed may overdraw the budget; nothing else starts until that is made up.
  void widen(int width) { free_ -= width - 1; }

  void finish(int width, int waiting, TimePoint now);

 private:
  int cores_;
  int free_;
  int running_ = 0;
  int recent_demand_ = 0;
  TimePoint recent_until_;
};

}  // namespace despina::scheduling
