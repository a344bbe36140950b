#include "scheduling/batch_policy.h"

#include <array>
#include <set>
#include <vector>

#include "scheduling/shape_queues.h"
#include "testing/property.h"

namespace despina::scheduling {
namespace {

using namespace std::chrono_literals;
using testing::pick;

constexpr TimePoint start{};

struct Item {
  std::int64_t rows = 1;
  TimePoint arrived = start;
  std::uint64_t ticket = 0;
  std::int64_t length = 0;
};

Decision decide_for(const std::vector<Item>& queue, const BatchLimits& limits, TimePoint now = start) {
  return decide(queue, limits, now);
}

TEST(BatchPolicy, WithNoDelayWhatIsThereRunsAtOnce) {
  EXPECT_EQ(decide_for({{1}, {2}}, {.max_rows = 8}), Decision{Launch{2}});
}

TEST(BatchPolicy, WithNoRoomEachRequestRunsAlone) {
  EXPECT_EQ(decide_for({{3}, {1}}, {}), Decision{Launch{1}});
}

TEST(BatchPolicy, EmptyRequestsDoNotPileUpPastTheLimit) {
  EXPECT_EQ(decide_for({{0}, {0}, {0}}, {.max_rows = 2}), Decision{Launch{2}});
  EXPECT_EQ(decide_for({{0}, {0}}, {}), Decision{Launch{1}});
}

TEST(BatchPolicy, TheWaitIsThatOfTheOldestRequest) {
  const BatchLimits limits{.max_rows = 8, .max_delay = 500us};
  const std::vector<Item> queue{{2, start}, {3, start + 499us}};
  EXPECT_EQ(decide_for(queue, limits, start + 499us), Decision{Wait{start + 500us}});
  EXPECT_EQ(decide_for(queue, limits, start + 500us), Decision{Launch{2}});
}

TEST(BatchPolicy, ARequestThatDoesNotFitEndsTheWaitAndIsNotSkipped) {
  EXPECT_EQ(decide_for({{2}, {7}, {1}}, {.max_rows = 8, .max_delay = 1s}), Decision{Launch{1}});
}

TEST(BatchPolicy, TheLongestPreferredSizeGoesAtOnceUnlessTheRestIsOverdue) {
  const std::array preferred{2, 4};
  const BatchLimits limits{8, preferred, 1s};
  const std::vector<Item> five(5);
  EXPECT_EQ(decide_for(five, limits), Decision{Launch{4}});
  EXPECT_EQ(decide_for(five, limits, start + 1s), Decision{Launch{5}});
  EXPECT_EQ(decide_for({{3}, {3}}, limits), Decision{Launch{1}});
  EXPECT_EQ(decide_for({{3}}, limits), Decision{Wait{start + 1s}});
}

TEST(ShapeQueues, AnOddRequestClosesNobodysBatch) {
  const auto limits = [](const auto&) { return BatchLimits{.max_rows = 3, .max_delay = 1s}; };
  ShapeQueues<Item> queues;
  for (const std::int64_t length : {9, 5, 5, 7, 5}) queues.push({length}, {.length = length});

  const auto full = queues.take(start, limits).batch;
  ASSERT_EQ(full.size(), 3U);
  EXPECT_EQ(full[0].length, 5);
  EXPECT_EQ(queues.take(start, limits).retry_at, start + 1s);
  EXPECT_EQ(queues.take(start + 1s, limits).batch.at(0).length, 9);
}

PROPERTY(ShapeQueues, EveryRequestLeavesOnceOldestFirstAmongItsOwnShapeAndWithinTheLimit) {
  const auto max_rows = pick<std::int64_t>(3, 8);
  const auto limits = [&](const auto&) { return BatchLimits{.max_rows = max_rows}; };
  ShapeQueues<Item> queues;
  std::set<std::uint64_t> waiting;
  std::uint64_t pushed = 0;
  for (int step = 0; step < 100 || !waiting.empty(); ++step) {
    if (step < 100 && pick(0, 2) > 0) {
      const auto length = pick<std::int64_t>(0, 3);
      queues.push({length}, {.rows = pick<std::int64_t>(1, 3), .length = length});
      waiting.insert(pushed++);
    } else if (!waiting.empty()) {
      const std::vector<Item> batch = queues.take(start, limits).batch;
      RC_ASSERT(batch.at(0).ticket == *waiting.begin());
      std::int64_t rows = 0;
      for (const Item& item : batch) {
        RC_ASSERT(item.length == batch[0].length);
        RC_ASSERT(waiting.erase(item.ticket) == 1U);
        rows += item.rows;
      }
      RC_ASSERT(rows <= max_rows);
    }
    RC_ASSERT(queues.size() == waiting.size());
  }
}

}  // namespace
}  // namespace despina::scheduling
