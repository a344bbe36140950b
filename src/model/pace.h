#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include "inference/request.h"

namespace despina::model {

/// The memory that `response` takes while it waits for its reader.
std::size_t footprint_of(const Response& response);

/// How far the reader of one request lags behind a decoupled model.
///
/// Threads: any. Lifetime: must be owned by a `shared_ptr`.
class Pace : public std::enable_shared_from_this<Pace> {
 public:
  static constexpr std::size_t default_max_responses = 256;
  static constexpr std::size_t max_bytes = 8 << 20;

  explicit Pace(const Request& request);

  /// Counts `response` as unread, and gives it the receipt that says so.
  void charge(Response& response);

  /// As `engine::Sink::has_room`.
  bool has_room(std::move_only_function<void()> resume);

 private:
  struct ReaderLeft {
    Pace* pace;
    void operator()() const;
  };

  bool is_full() const;
  void resume_if_room(std::unique_lock<std::mutex> lock);

  const std::size_t max_responses_;
  std::mutex mutex_;
  std::size_t unread_responses_ = 0;
  std::size_t unread_bytes_ = 0;
  bool reader_left_ = false;
  std::move_only_function<void()> resume_;
  std::stop_callback<ReaderLeft> on_cancel_;
};

}  // namespace despina::model
