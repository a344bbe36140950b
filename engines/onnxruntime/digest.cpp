#include "digest.h"

#include <cstdint>
#include <format>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace despina::onnx {
namespace {

class Hasher {
 public:
  Hasher() { XXH3_128bits_reset(&state_); }
  void add(const void* data, std::size_t size) { XXH3_128bits_update(&state_, data, size); }
  std::string finish() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return std::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_{};
};

}  // namespace

std::string digest(std::initializer_list<std::string_view> parts) {
  Hasher hasher;
  for (const std::string_view part : parts) {
    const std::uint64_t size = part.size();
    hasher.add(&size, sizeof size);
    hasher.add(part.data(), part.size());
  }
  return hasher.finish();
}

std::string digest(const File& file) {
  Hasher hasher;
  file.read([&](std::string_view piece) { hasher.add(piece.data(), piece.size()); });
  return hasher.finish();
}

}  // namespace despina::onnx
