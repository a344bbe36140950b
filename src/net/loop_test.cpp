#include "net/loop.h"

#include <future>

#include <gmock/gmock.h>

namespace despina::net {
namespace {

/// Answers a request three times: on the caller's thread, on another, and on the caller's again.
class Alternating final : public Dispatcher {
  void submit(std::span<RequestPtr> requests, CallerThread /*thread*/) override {
    for (const RequestPtr& request : requests) {
      request->on_response({.id = "first", .last = false});
      std::jthread([&] { request->on_response({.id = "second", .last = false}); }).join();
      request->on_response({.id = "third"});
    }
  }
};

TEST(Loop, ResponsesKeepTheirOrderWhicheverThreadsGiveThem) {
  Alternating dispatcher;
  const telemetry::Logger log({}, [](std::string_view) {});
  std::vector<std::string> received;
  std::promise<void> done;
  Loop loop(dispatcher, log);
  loop.post([&] {
    auto request = std::make_unique<Request>();
    request->on_response = loop.relay([&](Response&& response) {
      received.push_back(response.id);
      if (received.size() == 3) done.set_value();
    });
    loop.submit(std::move(request));
  });
  done.get_future().wait();
  EXPECT_THAT(received, ::testing::ElementsAre("first", "second", "third"));
}

}  // namespace
}  // namespace despina::net
