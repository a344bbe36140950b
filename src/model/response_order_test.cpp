#include "model/response_order.h"

#include <algorithm>

#include "model/pace.h"
#include "testing/property.h"

namespace despina::model {
namespace {

using testing::pick;

PROPERTY(ResponseOrder, ResponsesLeaveInTheOrderOfTheirRequestsButEarlyFailuresLeaveAtOnce) {
  const auto order = std::make_shared<ResponseOrder>();
  std::vector<std::pair<std::size_t, int>> released;
  std::size_t failures = 0;
  std::vector<RequestPtr> requests(pick<std::size_t>(1, 8));
  for (std::size_t number = 0; number < requests.size(); ++number) {
    requests[number] = std::make_unique<Request>();
    requests[number]->on_response = [&, number](Response&& response) {
      if (response.error) {
        ++failures;
      } else {
        released.emplace_back(number, *response.version);
      }
    };
    order->enlist(*requests[number]);
  }

  std::vector<int> given(requests.size());
  while (std::ranges::any_of(requests, [](const RequestPtr& request) { return request != nullptr; })) {
    const auto number = pick<std::size_t>(0, requests.size() - 1);
    if (!requests[number]) continue;
    const bool last = pick(0, 1) == 0;
    if (last && given[number] == 0 && pick(0, 3) == 0) {
      const std::size_t before = failures;
      requests[number]->on_response({.error = Error{Code::unavailable, "late"}});
      RC_ASSERT(failures == before + 1);
    } else {
      requests[number]->on_response({.version = given[number]++, .last = last});
    }
    if (last) requests[number].reset();
  }
  RC_ASSERT(std::ranges::is_sorted(released));
  RC_ASSERT(std::ssize(released) == std::ranges::fold_left(given, 0, std::plus()));
}

TEST(ResponseOrder, AnEarlyFailureLeavesNothingBehindWhileTheLineStands) {
  const auto order = std::make_shared<ResponseOrder>();
  const auto connection = std::make_shared<int>();
  Request first{.on_response = [](Response&&) {}};
  Request refused{.on_response = [connection](Response&&) {}};
  order->enlist(first);
  order->enlist(refused);
  refused.on_response({.error = Error{Code::unavailable, "full"}});
  EXPECT_EQ(connection.use_count(), 1);
}

TEST(ResponseOrder, AStreamIsNotPausedBehindAnotherAndGoesAheadWhenTooMuchOfItWaits) {
  const auto order = std::make_shared<ResponseOrder>();
  std::vector<std::int64_t> released;
  Request first{.on_response = [](Response&&) {}};
  Request second{.on_response = [&](Response&& response) { released.push_back(*response.version); }};
  order->enlist(first);
  order->enlist(second);

  const auto receipt = std::make_shared<int>();
  second.on_response({.version = 1, .last = false, .unread = receipt});
  EXPECT_EQ(receipt.use_count(), 1);
  EXPECT_TRUE(released.empty());
  second.on_response(
      {.version = 2, .outputs = {{.data = MutableBuffer(Pace::max_bytes).freeze()}}, .last = false});
  second.on_response({.version = 3});
  EXPECT_EQ(released, (std::vector<std::int64_t>{1, 2, 3}));
}

}  // namespace
}  // namespace despina::model
