#include "base/container_limits.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include <sched.h>
#include <unistd.h>

namespace despina {
namespace {

namespace fs = std::filesystem;

std::optional<double> quota_of(const fs::path& group) {
  // "No limit" is written "max" in v2, which reads as 0, and -1 in v1.
  double quota = 0;
  double period = 0;
  if (std::ifstream v2(group / "cpu.max"); v2) {
    v2 >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

std::optional<double> memory_of(const fs::path& group) {
  double bytes = 0;
  std::ifstream(group / "memory.max") >> bytes;
  std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

int affinity_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::thread::hardware_concurrency());
}

std::optional<double> tightest_limit(const fs::path& root, const std::string& controller,
                                     std::optional<double> (*limit_of)(const fs::path& group)) {
  std::optional<double> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    const bool unified = controllers.empty();
    if (!unified && !("," + controllers + ",").contains("," + controller + ",")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (unified ? "" : controller);
    for (fs::path level = fs::path(group).relative_path();; level = level.parent_path()) {
      if (const auto limit = limit_of(mount / level)) tightest = std::min(*limit, tightest.value_or(*limit));
      if (level.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<double> cpu_quota_cores(const fs::path& root) { return tightest_limit(root, "cpu", quota_of); }
std::optional<double> memory_limit_bytes(const fs::path& root) {
  return tightest_limit(root, "memory", memory_of);
}

std::uint64_t usable_memory() {
  const auto machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  return static_cast<std::uint64_t>(std::min(machine, memory_limit_bytes("/").value_or(machine)));
}

int usable_cores() {
  int cores = affinity_cores();
  // Rounded up: a quota of 1.5 cores needs two threads to be spent.
  if (const auto quota = cpu_quota_cores("/")) cores = std::min(cores, static_cast<int>(std::ceil(*quota)));
  return std::max(cores, 1);
}

}  // namespace despina
