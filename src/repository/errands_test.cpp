#include "repository/errands.h"

#include <latch>
#include <vector>

#include <gtest/gtest.h>

namespace despina::repository {
namespace {

TEST(Errands, OneThreadTakesAllCallsInTheirOrderUpToTheLimit) {
  Errands errands(/*max_threads=*/1, /*max_bytes=*/0);
  std::latch gate(1);
  std::vector<std::size_t> done;
  std::vector<std::size_t> wanted;
  for (std::size_t number = 0; number < Errands::max_calls; ++number) {
    wanted.push_back(number);
    const auto call = [&, number] {
      gate.wait();
      done.push_back(number);
    };
    EXPECT_TRUE(errands.start(call, 0));
  }
  EXPECT_FALSE(errands.start([] {}, 0));
  gate.count_down();
  errands.close();
  EXPECT_EQ(done, wanted);
  EXPECT_FALSE(errands.start([] {}, 0));
}

TEST(Errands, CallsRunSideBySideWhileTheirBytesFit) {
  Errands errands(/*max_threads=*/2, /*max_bytes=*/10);
  std::latch all_here(3);
  const auto call = [&] { all_here.arrive_and_wait(); };
  EXPECT_TRUE(errands.start(call, 6));
  EXPECT_FALSE(errands.start(call, 5));
  EXPECT_TRUE(errands.start(call, 4));
  call();
  errands.close();
}

}  // namespace
}  // namespace despina::repository
