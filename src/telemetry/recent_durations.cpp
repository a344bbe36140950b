#include "telemetry/recent_durations.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

namespace despina::telemetry {
namespace {

// Like a float: a bucket is the number of low bits dropped, and the seven bits that remain.
constexpr int kept_bits = 7;
constexpr std::uint64_t buckets_per_doubling = 1 << (kept_bits - 1);

std::size_t bucket_of(Duration sample) {
  const std::uint64_t ticks = std::max<Duration::rep>(sample.count(), 0);
  const int dropped = std::max(std::bit_width(ticks) - kept_bits, 0);
  return dropped * buckets_per_doubling + (ticks >> dropped);
}

Duration middle_of(std::size_t bucket) {
  const std::uint64_t dropped = std::max<std::uint64_t>(bucket / buckets_per_doubling, 1) - 1;
  const std::uint64_t kept = bucket - dropped * buckets_per_doubling;
  return Duration(((2 * kept + 1) << dropped) / 2);
}

}  // namespace

void RecentDurations::add(Duration sample, TimePoint now) {
  const std::int64_t number = now.time_since_epoch() / slice_length;
  Slice& slice = slices_[number % slice_count];
  if (std::exchange(slice.number, number) != number) slice.buckets.clear();
  const std::size_t bucket = bucket_of(sample);
  if (bucket >= slice.buckets.size()) slice.buckets.resize(bucket + 1);
  ++slice.buckets[bucket];
}

std::vector<Duration> RecentDurations::quantiles(std::span<const double> ranks, TimePoint now) const {
  std::vector<std::uint64_t> up_to;
  for (const auto& [number, buckets] : slices_) {
    if (now.time_since_epoch() / slice_length - number >= slice_count) continue;
    up_to.resize(std::max(up_to.size(), buckets.size()));
    for (const auto [sum, count] : std::views::zip(up_to, buckets)) sum += count;
  }
  if (up_to.empty()) return {};
  std::partial_sum(up_to.begin(), up_to.end(), up_to.begin());

  std::vector<Duration> found;
  for (const double rank : ranks) {
    const auto place = static_cast<std::uint64_t>(std::ceil(rank * static_cast<double>(up_to.back())));
    found.push_back(
        middle_of(std::ranges::lower_bound(up_to, std::max<std::uint64_t>(place, 1)) - up_to.begin()));
  }
  return found;
}

}  // namespace despina::telemetry
