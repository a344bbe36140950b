#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "inference/request.h"

namespace despina::model {

/// Releases responses in the order in which their requests were enlisted, whichever run ends first.
/// A request that fails before any other response leaves the line at once, so time-outs stay on time.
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
    bool has_responded = false;
    bool ended = false;
  };

  void pass(Place& place, Response response);

  std::mutex mutex_;
  std::deque<Place> line_;
  bool releasing_ = false;
};

}  // namespace despina::model
