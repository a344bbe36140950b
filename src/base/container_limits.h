#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace despina {

/// The cores that this process can keep busy: its affinity mask, cut to its container's CPU quota.
int usable_cores();

/// The bytes that this process can have: the machine's memory, cut to its container's limit.
std::uint64_t usable_memory();

// The tightest limit on this process's cgroup (v1 or v2) or one above it. `root` stands for "/", so that
// tests can lay out a tree.
std::optional<double> cpu_quota_cores(const std::filesystem::path& root);
std::optional<double> memory_limit_bytes(const std::filesystem::path& root);

}  // namespace despina
