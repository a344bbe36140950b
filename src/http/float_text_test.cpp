#include "http/float_text.h"

#include <array>
#include <bit>
#include <cmath>
#include <string>

#include <gtest/gtest.h>

#include "base/text.h"

namespace despina::http {
namespace {

std::string text_of(float number) {
  std::array<char, float_text_room> text{};
  return {text.data(), write_floats(text.data(), {&number, 1}) - 1};
}

TEST(FloatText, IsPlainWherePeopleReadIt) {
  EXPECT_EQ(text_of(0.1F), "0.10000000149011612");
  EXPECT_EQ(text_of(-2.5F), "-2.5");
  EXPECT_EQ(text_of(1), "1.0");
  EXPECT_EQ(text_of(1'000'000), "1000000.0");
  EXPECT_EQ(text_of(0x1p-19F), "0.0000019073486328125");
  EXPECT_EQ(text_of(0), "0.0");
}

TEST(FloatText, ReadsBackAsTheSameDoubleAcrossTheWholeRange) {
  const auto check = [](float number) { ASSERT_EQ(parse_number<double>(text_of(number)), double{number}); };
  for (std::uint32_t bits = 0; bits < 0x7F80'0000; bits += 4099) check(std::bit_cast<float>(bits));
  for (const double base : {2, 10}) {
    for (int power = -30; power < 30; ++power) {
      const auto edge = static_cast<float>(std::pow(base, power));
      for (const float number : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, INFINITY)}) {
        check(-number);
      }
    }
  }
}

}  // namespace
}  // namespace despina::http
