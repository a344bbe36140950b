#include "scheduling/core_budget.h"

#include <bit>

namespace despina::scheduling {
namespace {

// A client that has just been answered is about to ask again, so it still counts for this long.
// Otherwise two clients take turns at the whole machine, which is slower than half of it each.
constexpr std::chrono::milliseconds client_turnaround{20};

}  // namespace

void CoreBudget::start() {
  --free_;
  ++running_;
}

int CoreBudget::fair_width(int waiting, TimePoint now) const {
  const int demand = std::max(running_ + waiting, now < recent_until_ ? recent_demand_ : 0);
  if (demand == 1) return cores_;
  const int available = free() + 1;
  const auto share = static_cast<unsigned>(std::clamp(cores_ / demand, 1, available));
  const auto width = static_cast<int>(std::bit_floor(share));
  // Rounding down can leave almost half the cores idle. They go to whoever starts while they are spare.
  const int spare = available - width * (demand - running_ + 1);
  return spare >= width ? 2 * width : width;
}

void CoreBudget::finish(int width, int waiting, TimePoint now) {
  recent_demand_ = running_ + waiting;
  recent_until_ = now + client_turnaround;
  free_ += width;
  --running_;
}

}  // namespace despina::scheduling
