#include <gtest/gtest.h>

#include "telemetry/caller.h"
#include "telemetry/url.h"

namespace despina::telemetry {
namespace {

TEST(Caller, FollowsTheTraceContextStandard) {
  const std::string trace = "0123456789abcdef0123456789abcdef";
  const std::string ids = "-" + trace + "-00000000000000ab-";
  const auto parse = [](const std::string& header) { return parse_caller({header, "a=b"}); };

  const Caller caller = parse("00" + ids + "0b").value();
  EXPECT_EQ(caller.trace_id, trace);
  EXPECT_EQ(caller.span_id, "00000000000000ab");
  EXPECT_EQ(caller.state, "a=b");
  EXPECT_TRUE(caller.sampled);
  EXPECT_FALSE(parse("00" + ids + "0a").value().sampled);
  EXPECT_TRUE(parse("01" + ids + "01-more"));

  for (const std::string& header :
       {std::string(), "00" + ids + "1", "00" + ids + "01-more", "01" + ids + "011", "ff" + ids + "01",
        "00" + ids + "0A", "00-" + trace + "-0000000000000000-01",
        "00-" + std::string(32, '0') + "-00000000000000ab-01"}) {
    EXPECT_FALSE(parse(header)) << header;
  }
}

TEST(Url, FillsInWhatIsLeftOut) {
  const auto parts = [](std::string_view text) {
    const Url url = parse_url(text).value();
    return std::format("{} {} {} {}", url.secure, url.host, url.port, url.target);
  };
  EXPECT_EQ(parts("http://collector:4318/v1/traces"), "false collector 4318 /v1/traces");
  EXPECT_EQ(parts("collector:4318/v1/traces"), "false collector 4318 /v1/traces");
  EXPECT_EQ(parts("HTTPS://collector?to=a://b#c"), "true collector 443 /?to=a://b");
  EXPECT_EQ(parts("http://[::1]"), "false ::1 80 /");
  EXPECT_EQ(parts("[::1]:5/a@b"), "false ::1 5 /a@b");

  for (const char* text :
       {"", "http://", "grpc://a", "a:", "a:65536", "::1", "me:secret@a", "a/b c", "a/\r\n"}) {
    EXPECT_FALSE(parse_url(text)) << text;
  }
}

}  // namespace
}  // namespace despina::telemetry
