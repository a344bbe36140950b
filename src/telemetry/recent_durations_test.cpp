#include "telemetry/recent_durations.h"

#include <algorithm>

#include <gmock/gmock.h>

#include "testing/property.h"

namespace despina::telemetry {
namespace {

using despina::testing::pick;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using namespace std::chrono_literals;

PROPERTY(RecentDurations, AQuantileIsWithinOnePercentOfTheSampleAtItsRank) {
  RecentDurations recent;
  std::vector<Duration> samples(64);
  TimePoint now(1h);
  for (Duration& sample : samples) {
    sample = Duration(pick<std::int64_t>(0, std::int64_t{1} << pick(0, 50)));
    recent.add(sample, now += 500ms);
  }
  std::ranges::sort(samples);
  for (int place = 0; place <= 64; ++place) {
    const Duration exact = samples[std::max(place - 1, 0)];
    RC_ASSERT(std::chrono::abs(recent.quantiles({{place / 64.}}, now).at(0) - exact) <= exact / 100);
  }
}

TEST(RecentDurations, ForgetsASampleAMinuteAfterItsSliceBegan) {
  RecentDurations recent;
  const TimePoint start(1h);
  const auto extremes = [&](Duration later) { return recent.quantiles({{0., 1.}}, start + later); };
  EXPECT_THAT(extremes(0s), IsEmpty());
  recent.add(90ns, start);
  recent.add(20ns, start + 12s);
  EXPECT_THAT(extremes(60s - 1ns), ElementsAre(20ns, 90ns));
  EXPECT_THAT(extremes(60s), ElementsAre(20ns, 20ns));
  recent.add(30ns, start + 60s);
  EXPECT_THAT(extremes(60s), ElementsAre(20ns, 30ns));
  EXPECT_THAT(extremes(120s), IsEmpty());
}

}  // namespace
}  // namespace despina::telemetry
