#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/clock.h"

namespace despina::telemetry {

/// The durations of the last minute or so, in buckets fine enough to give any quantile to within 1%.
///
/// prometheus-cpp's estimator takes microseconds for a sample, and longer the more it has seen. Here a sample
/// is one increment.
class RecentDurations {
 public:
  /// `now` must not go back.
  void add(Duration sample, TimePoint now);

  /// For each rank from 0 to 1, the least duration that this share of the samples does not exceed.
  /// Empty if there are no recent samples.
  std::vector<Duration> quantiles(std::span<const double> ranks, TimePoint now) const;

  static constexpr Duration slice_length = std::chrono::seconds(12);
  static constexpr std::int64_t slice_count = 5;

 private:
  struct Slice {
    std::int64_t number = 0;  ///< Of slice lengths since the clock began.
    std::vector<std::uint32_t> buckets;
  };
  std::array<Slice, slice_count> slices_;
};

}  // namespace despina::telemetry
