#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>

namespace despina::onnx {

/// Memory for the tensors of runs, shared by every session of every model.
///
/// The runtime's own arenas belong to one session each and never shrink, and malloc pays page faults for
/// each large tensor. Here large blocks take the lowest free place in one range of addresses, so the same
/// pages serve again whatever the shapes. When no run is in progress, all but a few go back to the system.
///
/// Threads: any function may be called from any.
class Scratch {
 public:
  static constexpr std::size_t alignment = 64;
  /// Smaller blocks come from malloc, which serves them without a shared lock.
  static constexpr std::size_t large_size = std::size_t{64} << 10;

  /// Marks a run as in progress.
  class Use {
   public:
    explicit Use(Scratch& scratch);
    Use(const Use&) = delete;
    ~Use();

   private:
    Scratch& scratch_;
  };

  /// `capacity` costs only addresses. A large block that does not fit in it is refused.
  Scratch(std::size_t capacity, std::size_t kept_when_idle);
  Scratch(const Scratch&) = delete;
  ~Scratch();

  /// Throws `std::bad_alloc` on failure.
  void* allocate(std::size_t size);
  void free(void* block);

 private:
  void* take_first_fit(std::size_t size);
  void add_hole(std::size_t offset, std::size_t size);
  void shrink_if_idle();

  char* start_ = nullptr;
  std::size_t capacity_ = 0;
  const std::size_t kept_when_idle_;
  std::atomic<std::size_t> runs_ = 0;
  std::atomic<bool> can_shrink_ = false;

  std::mutex mutex_;                           // Guards all below.
  std::map<std::size_t, std::size_t> blocks_;  // Sizes, by offset.
  std::map<std::size_t, std::size_t> holes_;   // Likewise. No two are adjacent.
  std::size_t kept_end_;                       // The offset from which free pages were last given back.
};

}  // namespace despina::onnx
