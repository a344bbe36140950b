#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "inference/request.h"

namespace despina::model {

/// Releases responses in the order in which their requests were enlisted, whichever run ends first.
/// A request that fails before any other response leaves the line at once, so time-outs stay on time.
///
/// A stream that waits for its turn is not paused, since it may hold the instance that an earlier request
/// needs. Once `Pace::max_bytes` of it wait, it leaves the line too.
///
/// Threads: any, also under a model's lock. Lifetime: must be owned by a `shared_ptr`.
class ResponseOrder : public std::enable_shared_from_this<ResponseOrder> {
 public:
  /// Puts itself between the request and its `on_response`.
  void enlist(Request& request);

 private:
  struct Place {
    decltype(Request::on_response) on_response;
    std::vector<Response> held;
    std::size_t bytes_held_back = 0;
    bool has_responded = false;
    bool goes_ahead = false;  ///< Its responses go out as they come, and are never `held`.
    bool ended = false;
  };
  using Line = std::list<Place>;

  void pass(Line::iterator place, Response response);
  void release_due(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  Line line_;
  bool releasing_ = false;
};

}  // namespace despina::model
