#include "telemetry/sampler.h"

#include <array>

#include <gtest/gtest.h>

#include "testing/property.h"

namespace despina::telemetry {
namespace {

using despina::testing::pick;

TraceOptions tracing(std::uint32_t rate, std::int32_t count) {
  return {.settings = {.level = {.timestamps = true}, .rate = rate, .count = count}, .file = "trace.json"};
}

PROPERTY(Sampler, ChoosesEveryNthRequestUntilTheCountRunsOut) {
  const TraceOptions options = tracing(pick(1U, 5U), pick(-1, 6));
  Sampler sampler(options);
  std::int32_t left = options.settings.count;
  for (std::uint32_t request = 1; request <= 40; ++request) {
    const bool insist = pick(0, 3) == 0;
    const bool is_due = left != 0 && request % options.settings.rate == 0;
    const auto choice = sampler.choose(pick(0, 1) == 0 ? "a" : "b", insist);
    RC_ASSERT(choice.has_value() == (is_due || insist));
    RC_ASSERT((choice && choice->counted) == (is_due && left > 0));
    if (is_due && left > 0) --left;
    RC_ASSERT(sampler.settings("a").count == left);
    RC_ASSERT(sampler.is_on() == (left != 0));
  }
}

PROPERTY(Sampler, ASettingComesFromTheNearestPlaceThatHasIt) {
  const TraceOptions options = tracing(100, -1);
  Sampler sampler(options);
  const std::array<std::string, 3> scopes{"", "a", "b"};
  std::array<std::optional<std::uint32_t>, 3> given;
  for (int step = 0; step < 30; ++step) {
    const int place = pick(0, 2);
    const int rate = pick(-1, 4);  // -1 clears it, and 0 is refused.
    const std::vector texts = rate < 0 ? std::vector<std::string>() : std::vector{std::to_string(rate)};
    RC_ASSERT(sampler.change(scopes[place], {{"trace_rate", texts}}).has_value() == (rate != 0));
    if (rate != 0) given[place] = rate < 0 ? std::nullopt : std::optional<std::uint32_t>(rate);
    for (std::size_t each = 0; each < scopes.size(); ++each) {
      RC_ASSERT(sampler.settings(scopes[each]).rate == given[each].value_or(given[0].value_or(100)));
    }
  }
}

TEST(Sampler, AGivenCountKeepsRunningDownAcrossOtherChanges) {
  const TraceOptions options = tracing(1, -1);
  Sampler sampler(options);
  ASSERT_TRUE(sampler.change("a", {{"trace_count", {"2"}}}));
  EXPECT_TRUE(sampler.choose("a", false));
  ASSERT_TRUE(sampler.change("", {{"trace_level", {"TENSORS"}}}));
  EXPECT_EQ(sampler.settings("a").count, 1);
  EXPECT_EQ(sampler.settings("").count, -1);
}

TEST(Sampler, OneModelMayBeTracedAloneAndNobodyCanInsistOnTheOthers) {
  const TraceOptions options{.settings = {.rate = 1}, .file = "trace.json"};
  Sampler sampler(options);
  EXPECT_FALSE(sampler.is_on());
  ASSERT_TRUE(sampler.change("a", {{"trace_level", {"TIMESTAMPS"}}}));
  EXPECT_TRUE(sampler.is_on());
  EXPECT_TRUE(sampler.choose("a", false));
  EXPECT_FALSE(sampler.choose("b", true));
}

}  // namespace
}  // namespace despina::telemetry
