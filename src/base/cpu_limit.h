#pragma once

#include <filesystem>
#include <optional>

namespace despina {

/// The cores that this process can keep busy: its affinity mask, cut to its container's CPU quota.
int usable_cores();

/// The tightest CPU quota, in cores, on this process's cgroup (v1 or v2) or one above it.
/// `root` stands for "/", so that tests can lay out a tree.
std::optional<double> cpu_quota(const std::filesystem::path& root);

}  // namespace despina
