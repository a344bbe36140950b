#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"

namespace despina::server {

/// A part of a POSIX shared memory object, as a client registers it.
struct Region {
  std::string name;
  std::string key;
  std::uint64_t offset = 0;
  std::uint64_t byte_size = 0;
};

/// Bytes of a region that are yet to be copied. They stay usable if the region is unregistered.
///
/// The client can change or shrink its memory at any moment, so it is never mapped: a mapping would let data
/// change after it had been checked, and would end the server with SIGBUS.
class Window {
 public:
  std::uint64_t size() const { return size_; }

  /// Each copies at the front of the window, and moves that on. Requires: `bytes` is no larger than it.
  Result<> read(std::span<char> bytes);
  Result<> write(std::span<const char> bytes);

 private:
  friend class SharedMemory;
  struct OpenRegion;

  template <class Byte>
  Result<> copy(std::span<Byte> bytes, auto system_call);
  std::unexpected<Error> has_shrunk() const;

  std::shared_ptr<const OpenRegion> region_;
  std::uint64_t start_ = 0;  // In the object.
  std::uint64_t size_ = 0;
};

/// The regions of shared memory that clients have registered. Safe to call from any thread.
class SharedMemory {
 public:
  enum class Kind { system, cuda };  ///< There are no CUDA regions, but clients ask after them.

  static constexpr std::size_t max_regions = 16384;
  static constexpr std::size_t max_name_size = 1024;

  explicit SharedMemory(bool allowed) : allowed_(allowed) {}

  Result<> add(Kind kind, Region region);

  /// An empty name is every region. One that is unknown is no error.
  Result<> remove(Kind kind, std::string_view name);

  /// The region of that name, or all in the order of their names if it is empty.
  Result<std::vector<Region>> status(Kind kind, std::string_view name) const;

  /// `offset` counts from the start of the region.
  Result<Window> window(std::string_view name, std::uint64_t offset, std::uint64_t size) const;

  /// Counts `size` bytes as copied out for as long as the result lives. Fails if that makes more than
  /// `limit`.
  Result<std::shared_ptr<void>> reserve(std::uint64_t size, std::uint64_t limit);

 private:
  Result<> check_allowed() const;

  const bool allowed_;
  std::atomic<std::uint64_t> reserved_ = 0;
  mutable std::shared_mutex mutex_;
  std::map<std::string, std::shared_ptr<const Window::OpenRegion>, std::less<>>
      regions_;  // Guarded by `mutex_`.
};

}  // namespace despina::server
