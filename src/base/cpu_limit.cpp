#include "base/cpu_limit.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include <sched.h>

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

int affinity_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    const bool unified = controllers.empty();
    if (!unified && !("," + controllers + ",").contains(",cpu,")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (unified ? "" : "cpu");
    for (fs::path level = fs::path(group).relative_path();; level = level.parent_path()) {
      if (const auto quota = quota_of(mount / level)) tightest = std::min(*quota, tightest.value_or(*quota));
      if (level.empty()) break;
    }
  }
  return tightest;
}

int usable_cores() {
  int cores = affinity_cores();
  // Rounded up: a quota of 1.5 cores needs two threads to be spent.
  if (const auto quota = cpu_quota("/")) cores = std::min(cores, static_cast<int>(std::ceil(*quota)));
  return std::max(cores, 1);
}

}  // namespace despina
