#include "ensemble/sequence_order.h"

namespace despina::ensemble {

std::vector<SequenceOrder::Place> SequenceOrder::join(const std::shared_ptr<Passage>& passage,
                                                      const SequenceId& id,
                                                      std::span<const std::size_t> nodes) {
  std::vector<Place> places;
  const std::scoped_lock lock(mutex_);  // For all at once, so that two requests have one order in every line.
  for (const std::size_t node : nodes) {
    const auto [line, is_new] = lines_.try_emplace({node, id});
    places.emplace_back(line, line->second.insert(line->second.end(), passage), is_new);
  }
  return places;
}

std::shared_ptr<Passage> SequenceOrder::leave(const Place& place) {
  const std::scoped_lock lock(mutex_);
  Line& line = place.line->second;
  const bool is_first = place.position == line.begin();
  line.erase(place.position);
  if (!line.empty()) return is_first ? line.front() : nullptr;
  lines_.erase(place.line);
  return nullptr;
}

}  // namespace despina::ensemble
