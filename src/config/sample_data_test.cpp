#include "config/sample_data.h"

#include "config/test_support.h"

namespace despina::config {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Result<Tensor> two_bytes_of(std::string_view content) {
  return file_tensor("x", DataType::uint8, Shape{2}, ModelFolder().write("warmup/x", content));
}

TEST(SampleData, AFileGivesItsFirstElements) {
  EXPECT_EQ(two_bytes_of("abc").value().data.view(), "ab");
  EXPECT_THAT(problems_in(two_bytes_of("a")), ElementsAre(HasSubstr("is too short for 'x'")));
}

TEST(SampleData, NumPysHeaderIsNotTakenForData) {
  EXPECT_THAT(problems_in(two_bytes_of("\x93NUMPY\x01")), ElementsAre(HasSubstr("is a .npy file")));
}

}  // namespace
}  // namespace despina::config
