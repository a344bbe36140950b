#include "scratch.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <new>

#include <sys/mman.h>
#include <unistd.h>

namespace despina::onnx {
namespace {

std::size_t round_down(std::size_t size, std::size_t step) { return size / step * step; }
std::size_t round_up(std::size_t size, std::size_t step) { return round_down(size + step - 1, step); }

}  // namespace

Scratch::Use::Use(Scratch& scratch) : scratch_(scratch) { ++scratch_.runs_; }

Scratch::Use::~Use() {
  --scratch_.runs_;
  scratch_.shrink_if_idle();
}

Scratch::Scratch(std::size_t capacity, std::size_t kept_when_idle)
    : kept_when_idle_(kept_when_idle), kept_end_(kept_when_idle) {
  void* start =
      mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return;
  madvise(start, capacity, MADV_HUGEPAGE);  // Makes it cheap to take back the pages after a rest.
  start_ = static_cast<char*>(start);
  capacity_ = holes_[0] = capacity;
}

Scratch::~Scratch() { munmap(start_, capacity_); }

void* Scratch::allocate(std::size_t size) {
  if (size > PTRDIFF_MAX) throw std::bad_alloc();
  size = round_up(size + alignment, alignment);  // Some kernels read a vector's length past the end.
  void* block =
      size >= large_size && capacity_ > 0 ? take_first_fit(size) : std::aligned_alloc(alignment, size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Scratch::free(void* block) {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(start_);
  if (offset >= capacity_) return std::free(block);
  {
    const std::scoped_lock lock(mutex_);
    const std::size_t size = blocks_.extract(offset).mapped();
    add_hole(offset, size);
    if (offset + size > kept_end_) can_shrink_ = true;
  }
  shrink_if_idle();  // An output may be freed long after its run.
}

void* Scratch::take_first_fit(std::size_t size) {
  const std::scoped_lock lock(mutex_);
  const auto fit = std::ranges::find_if(holes_, [&](const auto& hole) { return hole.second >= size; });
  if (fit == holes_.end()) return nullptr;
  const std::size_t offset = fit->first;
  blocks_.emplace(offset, size);
  auto rest = holes_.extract(fit);
  rest.key() += size;
  rest.mapped() -= size;
  if (rest.mapped() > 0) holes_.insert(std::move(rest));
  return start_ + offset;
}

void Scratch::add_hole(std::size_t offset, std::size_t size) {
  if (const auto after = holes_.extract(offset + size)) size += after.mapped();
  const auto next = holes_.lower_bound(offset);
  if (next != holes_.begin()) {
    auto& [before_offset, before_size] = *std::prev(next);
    if (before_offset + before_size == offset) {
      before_size += size;
      return;
    }
  }
  holes_.emplace_hint(next, offset, size);
}

void Scratch::shrink_if_idle() {
  if (!can_shrink_ || runs_ > 0) return;
  const std::scoped_lock lock(mutex_);
  can_shrink_ = false;
  const std::size_t page = getpagesize();
  std::size_t to_keep = kept_when_idle_;
  for (const auto& [offset, size] : holes_) {
    const std::size_t kept = std::min(size, to_keep);
    to_keep -= kept;
    if (kept > 0) kept_end_ = offset + kept;
    const std::size_t first = round_up(offset + kept, page);
    const std::size_t last = round_down(offset + size, page);
    if (first < last) madvise(start_ + first, last - first, MADV_DONTNEED);
  }
}

}  // namespace despina::onnx
