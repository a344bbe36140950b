#include "model/response_order.h"

#include <utility>

#include "model/pace.h"

namespace despina::model {

void ResponseOrder::enlist(Request& request) {
  const std::scoped_lock lock(mutex_);
  const auto place = line_.emplace(line_.end(), std::move(request.on_response));
  request.on_response = [order = shared_from_this(), place](Response&& response) {
    order->pass(place, std::move(response));
  };
}

void ResponseOrder::pass(Line::iterator place, Response response) {
  std::shared_ptr<void> receipt;  // These two are dropped after the lock.
  Line left;
  std::unique_lock lock(mutex_);
  const bool last = response.last;
  if (!std::exchange(place->has_responded, true) && last && response.error) place->goes_ahead = true;
  if (!last && !place->goes_ahead && place != line_.begin()) {
    receipt = std::move(response.unread);
    place->bytes_held_back += footprint_of(response);
    place->goes_ahead = place->bytes_held_back >= Pace::max_bytes;
  }
  place->held.push_back(std::move(response));

  if (place->goes_ahead) {
    std::vector<Response> due = std::exchange(place->held, {});
    lock.unlock();
    for (Response& each : std::exchange(due, {})) place->on_response(std::move(each));
    lock.lock();
    if (last) left.splice(left.end(), line_, place);
  }
  place->ended = last;
  release_due(lock);
}

// One thread at a time releases all that is due, with the lock open while it calls out.
void ResponseOrder::release_due(std::unique_lock<std::mutex>& lock) {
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
