#include "tensor/tensor.h"

#include <cmath>

#include <gtest/gtest.h>

#include "tensor/string_elements.h"
#include "testing/property.h"

namespace despina {
namespace {

TEST(ElementCount, RefusesWhatWouldWrapAround) {
  EXPECT_EQ(element_count(Shape{}), 1U);
  EXPECT_EQ(element_count(Shape{2, 3}, 4), 24U);
  EXPECT_EQ(element_count(Shape{2, 0}), 0U);
  EXPECT_EQ(element_count(Shape{2, -1}), std::nullopt);
  EXPECT_EQ(element_count(Shape{1LL << 32, 1LL << 32}), std::nullopt);
  EXPECT_EQ(element_count(Shape{1LL << 61}, 4), std::nullopt);
  EXPECT_EQ(element_count(Shape{0, 1LL << 32, 1LL << 32}), std::nullopt);
}

TEST(CheckSize, StringsMustFillTheirBufferExactly) {
  std::string data;
  append_string_element(data, std::string_view("a\0b", 3));
  append_string_element(data, "");
  const auto fits = [](Shape shape, std::string_view bytes) {
    return check_size({"s", DataType::bytes, std::move(shape), Buffer::copy_of(bytes)}).has_value();
  };
  EXPECT_TRUE(fits({2}, data));
  EXPECT_FALSE(fits({1}, data));
  EXPECT_FALSE(fits({3}, data));
  EXPECT_FALSE(fits({2}, std::string_view(data).substr(0, data.size() - 1)));
  EXPECT_FALSE(fits({1}, "\xff\xff\xff\xff"));
}

PROPERTY(MutableBuffer, TheChosenByteIsAligned) {
  const auto size = testing::pick<std::size_t>(0, 5000);
  const auto offset = testing::pick<std::size_t>(0, size);
  const MutableBuffer buffer(size, offset);
  RC_ASSERT(reinterpret_cast<std::uintptr_t>(buffer.data() + offset) % MutableBuffer::alignment == 0U);
}

TEST(Buffer, ASliceSharesItsBytesAndKnowsItsPlaceInAFile) {
  const auto owner = std::make_shared<std::string>("0123456789");
  const Buffer slice = Buffer(owner, owner->data(), 10, {Location::Kind::file, 7, 100}).slice(3, 4);
  EXPECT_EQ(slice.data(), owner->data() + 3);
  EXPECT_EQ(slice.location().offset, 103U);
  EXPECT_EQ(owner.use_count(), 2);
}

TEST(Buffer, IsCopiedOnlyWhenMisaligned) {
  const Buffer whole = Buffer::copy_of("0123456789");
  EXPECT_EQ(whole.slice(4, 4).aligned_to(4).data(), whole.data() + 4);
  const Buffer moved = whole.slice(1, 4).aligned_to(4);
  EXPECT_EQ(moved.view(), "1234");
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(moved.data()) % 4, 0U);
}

TEST(Bf16, RoundsToTheNearestAndTiesToEven) {
  EXPECT_EQ(static_cast<float>(Bf16(1.00390625F)), 1.0F);
  EXPECT_EQ(static_cast<float>(Bf16(1.01171875F)), 1.015625F);
  EXPECT_TRUE(std::isnan(static_cast<float>(Bf16(NAN))));
}

}  // namespace
}  // namespace despina
