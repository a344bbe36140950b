#include "server/shared_memory.h"

#include <mutex>
#include <ranges>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace despina::server {
namespace {

/// Written so that no sum can wrap around.
bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t room) {
  return offset <= room && size <= room - offset;
}

std::string last_error() { return std::generic_category().message(errno); }

/// The name for `shm_open`: one slash, and then no other.
Result<std::string> object_name(std::string_view key) {
  const std::string_view bare = key.substr(std::min(key.find_first_not_of('/'), key.size()));
  if (bare.empty() || bare.contains('/') || bare.contains('\0')) {
    return fail(Code::invalid_argument, "key '{}' is not the name of a shared memory object", key);
  }
  if (bare.starts_with("triton_python_backend_shm_region_")) {
    return fail(Code::invalid_argument, "key '{}' is reserved for the Python backend", key);
  }
  return std::format("/{}", bare);
}

}  // namespace

struct Window::OpenRegion : Region {
  explicit OpenRegion(Region region) : Region(std::move(region)) {}
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() {
    if (descriptor >= 0) close(descriptor);
  }

  /// As it is now. Anything but a plain file has no room at all.
  std::uint64_t object_size() const {
    struct stat status{};
    return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  }

  int descriptor = -1;
};

std::unexpected<Error> Window::has_shrunk() const {
  return fail(Code::invalid_argument, "shared memory region '{}' has shrunk since it was registered",
              region_->name);
}

template <class Byte>
Result<> Window::copy(std::span<Byte> bytes, auto system_call) {
  while (!bytes.empty()) {
    const ssize_t count =
        system_call(region_->descriptor, bytes.data(), bytes.size(), static_cast<off_t>(start_));
    if (count == 0) return has_shrunk();
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      return fail(Code::unavailable, "cannot use shared memory region '{}': {}", region_->name, last_error());
    }
    bytes = bytes.subspan(count);
    start_ += count;
    size_ -= count;
  }
  return {};
}

Result<> Window::read(std::span<char> bytes) { return copy(bytes, pread); }

Result<> Window::write(std::span<const char> bytes) {
  // Writing would make the object grow again.
  if (!fits(start_, bytes.size(), region_->object_size())) return has_shrunk();
  return copy(bytes, pwrite);
}

Result<> SharedMemory::check_allowed() const {
  if (allowed_) return {};
  return fail(Code::unsupported, "Client shared memory is disabled; see --allow-client-shm");
}

Result<> SharedMemory::add(Kind kind, Region region) {
  TRY(check_allowed());
  if (kind == Kind::cuda) {
    return fail(Code::invalid_argument,
                "failed to register CUDA shared memory region '{}': GPUs not supported", region.name);
  }
  if (region.name.empty() || std::max(region.name.size(), region.key.size()) > max_name_size) {
    return fail(Code::invalid_argument, "a shared memory region needs a name and a key of 1 to {} bytes",
                max_name_size);
  }
  const std::string object = TRY(object_name(region.key));
  const auto opened = std::make_shared<Window::OpenRegion>(std::move(region));
  const auto& [name, key, offset, byte_size] = static_cast<const Region&>(*opened);

  const std::unique_lock lock(mutex_);
  if (regions_.contains(name)) {
    return fail(Code::already_exists, "shared memory region '{}' already in manager", name);
  }
  if (regions_.size() >= max_regions) {
    return fail(Code::too_large, "the server has its maximum of {} shared memory regions", max_regions);
  }
  opened->descriptor = shm_open(object.c_str(), O_RDWR | O_NONBLOCK, 0);
  if (opened->descriptor < 0) {
    const Code code = errno == EMFILE || errno == ENFILE ? Code::unavailable : Code::invalid_argument;
    return fail(code, "Unable to open shared memory region: '{}': {}", key, last_error());
  }
  if (const std::uint64_t room = opened->object_size(); !fits(offset, byte_size, room)) {
    return fail(Code::invalid_argument,
                "failed to register shared memory region '{}': invalid args: {} bytes at offset {} do not "
                "fit in the {} of '{}'",
                name, byte_size, offset, room, key);
  }
  regions_.emplace(name, opened);
  return {};
}

Result<> SharedMemory::remove(Kind kind, std::string_view name) {
  TRY(check_allowed());
  if (kind == Kind::cuda) return {};
  const std::unique_lock lock(mutex_);
  if (name.empty()) regions_.clear();
  regions_.erase(std::string(name));
  return {};
}

Result<std::vector<Region>> SharedMemory::status(Kind kind, std::string_view name) const {
  std::vector<Region> found;
  if (kind == Kind::system) {
    const std::shared_lock lock(mutex_);
    for (const auto& region : std::views::values(regions_)) {
      if (name.empty() || name == region->name) found.push_back(*region);
    }
  }
  if (name.empty() || !found.empty()) return found;
  return fail(Code::not_found, "Unable to find {} shared memory region: '{}'",
              kind == Kind::cuda ? "cuda" : "system", name);
}

Result<Window> SharedMemory::window(std::string_view name, std::uint64_t offset, std::uint64_t size) const {
  Window window;
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = regions_.find(name); found != regions_.end()) window.region_ = found->second;
  }
  if (!window.region_) {
    return fail(Code::not_found, "Unable to find shared memory region: '{}'{}", name,
                allowed_ ? "" : "; see --allow-client-shm");
  }
  const std::uint64_t room = window.region_->byte_size;
  if (offset >= room) {
    return fail(Code::invalid_argument,
                "Invalid offset for shared memory region: '{}' has {} bytes, and the offset is {}", name,
                room, offset);
  }
  if (!fits(offset, size, room)) {
    return fail(Code::invalid_argument,
                "Invalid offset + byte size for shared memory region: '{}' has {} bytes, not {} + {}", name,
                room, offset, size);
  }
  window.start_ = window.region_->offset + offset;
  window.size_ = size;
  return window;
}

Result<std::shared_ptr<void>> SharedMemory::reserve(std::uint64_t size, std::uint64_t limit) {
  for (std::uint64_t before = reserved_; fits(before, size, limit);) {
    if (reserved_.compare_exchange_weak(before, before + size)) {
      return std::shared_ptr<void>(nullptr, [this, size](void*) { reserved_ -= size; });
    }
  }
  return fail(
      size > limit ? Code::too_large : Code::unavailable,
      "the inputs that the server has copied from shared memory would exceed {} bytes; see --memory-limit",
      limit);
}

}  // namespace despina::server
