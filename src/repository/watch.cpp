#include "repository/watch.h"

#include <algorithm>

namespace despina::repository {

bool Watch::is_news(const ByModel<Sight>& scan) const {
  return std::ranges::any_of(scan, [this](const auto& sight) {
    const auto known = models_.find(sight.first);
    return known == models_.end() || known->second.seen != sight.second;
  });
}

std::vector<ModelId> Watch::observe(ByModel<Sight> scan, TimePoint now) {
  for (const ModelId& id : std::views::keys(scan)) models_.try_emplace(id);
  std::vector<ModelId> due;
  for (auto& [id, model] : models_) {
    std::optional<Sight> sight;
    if (const auto found = scan.find(id); found != scan.end()) sight = std::move(found->second);
    if (sight != model.seen) {
      model.seen = std::move(sight);
      disturb(id);
    }
    if (!model.pending) continue;
    if (!model.still_since) {
      model.still_since = now;
    } else if (now - *model.still_since >= (model.seen ? patience_.for_change : patience_.for_absence)) {
      due.push_back(id);
    }
  }
  return due;
}

void Watch::settle(const ModelId& id) {
  Model& model = models_.at(id);
  if (model.seen) {
    model.settled = model.seen->files;
    model.pending = false;
  } else {
    models_.erase(id);
  }
}

void Watch::disturb(const ModelId& id) {
  Model& model = models_.at(id);
  model.pending = true;
  model.still_since.reset();
}

void Watch::interrupt() {
  for (Model& model : std::views::values(models_)) model.still_since.reset();
}

}  // namespace despina::repository
