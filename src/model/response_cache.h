#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "inference/request.h"

namespace despina::model {

/// The responses that were most recently of use, for all models together. Safe to call from any thread.
class ResponseCache {
 public:
  using Key = std::array<std::uint64_t, 2>;

  explicit ResponseCache(std::size_t max_bytes);

  bool is_on() const { return max_bytes_ > 0; }

  /// Keys of different scopes differ. Each loaded model takes its own, so a reload finds no stale answer.
  std::uint64_t new_scope() { return next_scope_++; }

  /// Covers all that can change the answer: inputs with their shapes, and the outputs asked for.
  Key key_of(std::uint64_t scope, const Request& request, bool with_parameters) const;

  /// Null if there is none.
  std::shared_ptr<const Response> find(const Key& key);
  void store(const Key& key, const Response& response);

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Response> response;
    std::size_t bytes;
  };

  Key digest(std::string_view bytes) const;

  const std::size_t max_bytes_;
  std::array<std::uint32_t, 48> secret_{};  // So that no client can aim at another's key.
  std::atomic<std::uint64_t> next_scope_ = 0;

  std::mutex mutex_;
  std::list<Entry> by_use_;  // The least recent first.
  std::map<Key, std::list<Entry>::iterator> by_key_;
  std::size_t bytes_ = 0;
};

}  // namespace despina::model
