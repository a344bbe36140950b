#pragma once

#include <memory>
#include <vector>

namespace despina::net {

/// A model may answer on although it is held back. A reader that lags this far is then given up.
inline constexpr std::size_t max_unread_bytes = std::size_t{2} << 30;

/// Holds a decoupled model back for as long as its reader lags, by keeping its responses' `unread`.
class Receipts {
 public:
  /// `unsent` is how many bytes are waiting for the reader, those of this response included.
  void keep(std::shared_ptr<void> receipt, std::size_t unsent) {
    if (receipt && unsent > tolerated_lag) kept_.push_back(std::move(receipt));
  }

  /// Call it whenever `unsent` may have fallen.
  void settle(std::size_t unsent) {
    if (unsent <= tolerated_lag) kept_.clear();
  }

 private:
  static constexpr std::size_t tolerated_lag = 64 << 10;

  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace despina::net
