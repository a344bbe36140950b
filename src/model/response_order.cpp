#include "model/response_order.h"

#include <utility>

namespace despina::model {

void ResponseOrder::enlist(Request& request) {
  const std::scoped_lock lock(mutex_);
  Place& place = line_.emplace_back(std::move(request.on_response));
  request.on_response = [order = shared_from_this(), &place](Response&& response) {
    order->pass(place, std::move(response));
  };
}

void ResponseOrder::pass(Place& place, Response response) {
  const bool last = response.last;
  const bool leaves_at_once = !std::exchange(place.has_responded, true) && last && response.error;
  std::unique_lock lock(mutex_, std::defer_lock);
  if (leaves_at_once) {
    place.on_response(std::move(response));
    lock.lock();
  } else {
    lock.lock();
    place.held.push_back(std::move(response));
  }
  place.ended = last;

  // One thread at a time releases all that is due, with the lock open while it calls out.
  if (std::exchange(releasing_, true)) return;
  while (!line_.empty() && (line_.front().ended || !line_.front().held.empty())) {
    Place& first = line_.front();
    {
      std::vector<Response> due = std::exchange(first.held, {});
      auto last_handler = first.ended ? std::move(first.on_response) : nullptr;
      if (last_handler) line_.pop_front();
      auto& handler = last_handler ? last_handler : first.on_response;
      lock.unlock();
      for (Response& each : due) handler(std::move(each));
    }
    lock.lock();
  }
  releasing_ = false;
}

}  // namespace despina::model
