#include "repository/watch.h"

#include <algorithm>

#include "testing/property.h"
#include "testing/temporary_folder.h"

namespace despina::repository {
namespace {

using namespace std::chrono_literals;
using despina::testing::pick;
using Paths = std::vector<std::string>;

constexpr Watch::Patience patience{.for_change = 2s, .for_absence = 15s};

ModelId model() { return {"m"}; }

/// The model with a file of that size, or no model for 0.
ByModel<Sight> scan(int size) {
  if (size == 0) return {};
  return {{model(), {.files = {{"1/model.onnx", {.size = size}}}}}};
}

PROPERTY(Watch, AChangeIsDueExactlyWhenItHasStoodStillAndIsNotYetSettled) {
  Watch watch(patience);
  TimePoint now;
  TimePoint since;
  int size = 0;
  bool is_news = false;
  for (int scans = pick(1, 60); scans > 0; --scans) {
    now += 1s * pick(1, 6);
    const int before = size;
    if (const int next = pick(0, 2) == 0 ? pick(0, 2) : size; next != size) {
      size = next;
      since = now;
      is_news = true;
    }
    RC_ASSERT(watch.is_news(scan(size)) == (size != 0 && size != before));
    const bool is_due = is_news && now - since >= (size == 0 ? patience.for_absence : patience.for_change);
    RC_ASSERT(watch.observe(scan(size), now).size() == (is_due ? 1U : 0U));
    if (is_due && pick(0, 1) == 0) {
      watch.settle(model());
      is_news = false;
    }
  }
}

TEST(Watch, TimeWithoutScansDoesNotCountAsStandingStill) {
  Watch watch(patience);
  watch.observe(scan(1), {});
  watch.observe(scan(0), TimePoint(1s));
  watch.interrupt();
  EXPECT_TRUE(watch.observe(scan(0), TimePoint(100s)).empty());
  EXPECT_TRUE(watch.observe(scan(0), TimePoint(114s)).empty());
  EXPECT_EQ(watch.observe(scan(0), TimePoint(115s)).size(), 1U);
}

TEST(Watch, ADisturbedModelIsDueAgainThoughItLooksTheSame) {
  Watch watch(patience);
  watch.observe(scan(1), {});
  watch.settle(model());
  watch.disturb(model());
  EXPECT_TRUE(watch.observe(scan(1), TimePoint(10s)).empty());
  EXPECT_EQ(watch.observe(scan(1), TimePoint(12s)).size(), 1U);
}

TEST(Survey, FollowsLinksButNotRoundInCircles) {
  const testing::TemporaryFolder folder;
  const auto root = folder.path() / "m";
  folder.write("m/1/gone", "");
  create_symlink(folder.write("blobs/a", "old"), root / "1/model.onnx");
  create_symlink(root, root / "1/up");
  create_symlink(folder.path() / "nowhere", root / "dangling");
  const Survey before = survey(root).value();
  EXPECT_EQ(before.size(), 6U);

  folder.write("blobs/a", "newer");
  remove(root / "1/gone");
  EXPECT_EQ(changed_paths(before, survey(root).value()), (Paths{"1/model.onnx", "1/gone"}));
}

TEST(Survey, KnowsTheNamesOfUnfinishedCopies) {
  EXPECT_TRUE(
      std::ranges::all_of(Paths{"1/.model.onnx.Xk29aB", "a.part", ".~tmp~", "a_.gstmp"}, has_temporary_name));
  EXPECT_TRUE(
      std::ranges::none_of(Paths{".gitkeep", ".config", "..data", ".a.swp", "a.pickle"}, has_temporary_name));
}

}  // namespace
}  // namespace despina::repository
