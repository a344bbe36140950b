#include "scheduling/poll_window.h"

#include <gtest/gtest.h>

namespace despina::scheduling {
namespace {

using namespace std::chrono_literals;

class PollWindowTest : public ::testing::Test {
 protected:
  bool is_open_after_passes(Duration apart, std::size_t requests, std::size_t answered) {
    for (int pass = 0; pass < 20; ++pass) {
      window.note_nothing_ready(now);
      window.note_pass(requests, answered, now += apart);
    }
    return window.is_open();
  }

  PollWindow window;
  TimePoint now;
};

TEST_F(PollWindowTest, OpensOnlyForTinyRequestsThatComeSinglyAndBackToBack) {
  EXPECT_TRUE(is_open_after_passes(PollWindow::length, 1, 1));
  EXPECT_FALSE(is_open_after_passes(PollWindow::length + 1ns, 1, 1));
  EXPECT_FALSE(is_open_after_passes(10us, 2, 2));
  EXPECT_FALSE(is_open_after_passes(10us, 1, 0));
}

TEST_F(PollWindowTest, ClosesWhenRequestsQueueUp) {
  ASSERT_TRUE(is_open_after_passes(30us, 1, 1));
  window.note_pass(1, 1, now + 5us);
  EXPECT_FALSE(window.is_open());
}

TEST_F(PollWindowTest, ClosesAsSoonAsTheServerIsIdle) {
  ASSERT_TRUE(is_open_after_passes(30us, 1, 1));
  window.note_nothing_ready(now + PollWindow::length);
  EXPECT_TRUE(window.is_open());
  window.note_nothing_ready(now + PollWindow::length + 1ns);
  EXPECT_FALSE(window.is_open());
}

}  // namespace
}  // namespace despina::scheduling
