#include "scheduling/cost_model.h"

#include <algorithm>
#include <functional>

#include <gtest/gtest.h>

#include "scheduling/inline_gate.h"

namespace despina::scheduling {
namespace {

using namespace std::chrono_literals;

constexpr RunSize one_row{.row_bytes = 64, .rows = 1};

/// The batch size used most over many runs under an endless queue.
std::int64_t settled_rows(CostModel& costs, const std::function<Duration(std::int64_t)>& cost) {
  std::map<std::int64_t, int> uses;
  for (int run = 0; run < 500; ++run) {
    const std::int64_t rows = costs.rows_worth_merging(one_row, 1);
    costs.record({one_row.row_bytes, rows}, 1, cost(rows));
    ++uses[rows];
  }
  return std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; })->first;
}

int settled_width(CostModel& costs, int offered, const std::function<Duration(int)>& cost) {
  for (int run = 0; run < 20; ++run) {
    const int width = costs.useful_width(one_row, offered);
    costs.record(one_row, width, cost(width));
  }
  return costs.useful_width(one_row, offered);
}

TEST(CostModel, MergesWhileAFixedCostIsWorthSharing) {
  CostModel costs;
  EXPECT_EQ(settled_rows(costs, [](auto rows) { return 6us + rows * 1us; }), 32);
}

TEST(CostModel, DoesNotMergeWhenRowsCostTheSameTogether) {
  CostModel costs;
  EXPECT_EQ(settled_rows(costs, [](auto rows) { return rows * 2ms; }), 1);
}

TEST(CostModel, NeverEvenTriesToMergeLongRuns) {
  CostModel costs;
  for (int run = 0; run < 200; ++run) {
    costs.record(one_row, 1, 30ms);
    ASSERT_EQ(costs.rows_worth_merging(one_row, 1), 1);
  }
}

TEST(CostModel, RecoversFromASpellOfNoise) {
  CostModel costs;
  EXPECT_EQ(settled_rows(costs, [](auto rows) { return rows == 1 ? 9us : 900us; }), 1);
  EXPECT_EQ(settled_rows(costs, [](auto rows) { return 6us + rows * 1us; }), 32);
}

TEST(CostModel, AShortRunGetsNoMoreThreadsThanItHasWorkFor) {
  CostModel tiny;
  EXPECT_EQ(settled_width(tiny, 64, [](int) { return 10us; }), 1);
  CostModel medium;
  EXPECT_EQ(settled_width(medium, 64, [](int width) { return 1400us / width; }), 8);
  CostModel heavy;
  EXPECT_EQ(settled_width(heavy, 64, [](int width) { return Duration(1s) / width; }), 64);
}

TEST(CostModel, AModelThatThreadsDoNotHelpRunsNarrowOnceThatHasShown) {
  CostModel costs;
  costs.record(one_row, 1, 50ms);
  EXPECT_EQ(settled_width(costs, 16, [](int) { return 50ms; }), 1);
}

TEST(CostModel, OnlySizesThatWereMeasuredAreTiny) {
  CostModel costs;
  costs.record(one_row, 1, 10us);
  costs.record(one_row, 1, 10us);
  EXPECT_EQ(costs.tiny_rows(64), 0);
  costs.record(one_row, 1, 10us);
  EXPECT_EQ(costs.tiny_rows(64), 1);
  EXPECT_EQ(costs.tiny_rows(128), 0);
  for (int run = 0; run < 3; ++run) costs.record({128, 1}, 1, 200us);
  EXPECT_EQ(costs.tiny_rows(128), 0);
}

TEST(InlineGate, OneOverrunClosesItAndEachCostsTwiceTheLast) {
  InlineGate gate;
  const auto short_runs_until_open = [&] {
    int runs = 0;
    for (; !gate.is_open(); ++runs) gate.record_elsewhere(10us);
    return runs;
  };
  gate.record_inline(InlineGate::overrun - 1ns);
  EXPECT_TRUE(gate.is_open());
  gate.record_inline(InlineGate::overrun);
  EXPECT_EQ(short_runs_until_open(), 128);
  gate.record_inline(1s);
  gate.record_elsewhere(10us);
  gate.record_elsewhere(1s);
  EXPECT_EQ(short_runs_until_open(), 256);
}

}  // namespace
}  // namespace despina::scheduling
