#include "model/pace.h"

#include <gtest/gtest.h>

namespace despina::model {
namespace {

class PaceTest : public ::testing::Test {
 protected:
  std::shared_ptr<void> send(std::size_t bytes = 0) const {
    Response response{.outputs = {{.data = MutableBuffer(bytes).freeze()}}};
    pace->charge(response);
    return response.unread;
  }

  bool has_room() {
    return pace->has_room([this] { ++resumed; });
  }

  std::stop_source reader;
  std::shared_ptr<Pace> pace =
      std::make_shared<Pace>(Request{.cancellation = reader.get_token(), .max_unread_responses = 2});
  int resumed = 0;
};

TEST_F(PaceTest, AModelPausesAtTheLimitAndResumesOnceWhenTheReaderCatchesUp) {
  auto first = send();
  EXPECT_TRUE(has_room());
  auto second = send();
  EXPECT_FALSE(has_room());
  first.reset();
  EXPECT_EQ(resumed, 1);
  second.reset();
  EXPECT_EQ(resumed, 1);
}

TEST_F(PaceTest, OneLargeResponseIsEnoughToPause) {
  const auto unread = send(Pace::max_bytes);
  EXPECT_FALSE(has_room());
}

TEST_F(PaceTest, AReaderThatLeavesHoldsNothingBack) {
  const auto unread = send(Pace::max_bytes);
  EXPECT_FALSE(has_room());
  reader.request_stop();
  EXPECT_EQ(resumed, 1);
  EXPECT_TRUE(has_room());
}

}  // namespace
}  // namespace despina::model
