#pragma once

namespace despina::server {

/// The regions of shared memory that clients have registered. Safe to call from any thread.
class SharedMemory {
 public:
  explicit SharedMemory(bool /*allowed*/) {}
};

}  // namespace despina::server
