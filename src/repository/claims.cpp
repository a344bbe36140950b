#include "repository/claims.h"

#include <algorithm>

namespace despina::repository {

bool Claims::Claim::covers(const Names& names) const { return std::ranges::includes(held_, names); }

bool Claims::Claim::widen(Names names, const std::stop_token& stop) {
  names.insert_range(held_);
  release();
  std::unique_lock lock(claims_.mutex_);
  claims_.released_.wait(lock, stop, [&] {
    return std::ranges::none_of(names,
                                [&](const std::string& name) { return claims_.taken_.contains(name); });
  });
  if (stop.stop_requested()) return false;
  claims_.taken_.insert_range(names);
  held_ = std::move(names);
  return true;
}

void Claims::Claim::release() {
  const std::scoped_lock lock(claims_.mutex_);
  for (const std::string& name : held_) claims_.taken_.erase(name);
  held_.clear();
  claims_.released_.notify_all();
}

void Claims::wait() {
  std::unique_lock lock(mutex_);
  released_.wait(lock, [this] { return taken_.empty(); });
}

}  // namespace despina::repository
