#include "base/container_limits.h"

#include <gtest/gtest.h>

#include "testing/temporary_folder.h"

namespace despina {
namespace {

TEST(CpuQuota, TheTightestLimitOnTheWayUpCounts) {
  const testing::TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pods/pod/container\n");
  root.write("sys/fs/cgroup/pods/pod/container/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/pod/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota_cores(root.path()), 2.5);
}

TEST(CpuQuota, AVersionOneContainerSeesItsOwnGroupAtTheMount) {
  const testing::TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota_cores(root.path()), 0.5);
}

TEST(CpuQuota, NoLimitIsNoQuota) {
  const testing::TemporaryFolder root;
  root.write("proc/self/cgroup", "4:cpu:/\n0::/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota_cores(root.path()), std::nullopt);
}

TEST(MemoryLimit, IsReadFromEitherVersion) {
  const testing::TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pod/container\n");
  root.write("sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(memory_limit_bytes(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pod/memory.max", "1073741824\n");
  EXPECT_EQ(memory_limit_bytes(root.path()), 1 << 30);
  root.write("proc/self/cgroup", "3:memory:/docker/abc\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
  EXPECT_EQ(memory_limit_bytes(root.path()), 1 << 29);
}

}  // namespace
}  // namespace despina
