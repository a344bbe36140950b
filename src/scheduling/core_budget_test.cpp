#include "scheduling/core_budget.h"

#include <bit>
#include <cmath>
#include <map>
#include <random>

#include "testing/property.h"

namespace despina::scheduling {
namespace {

using namespace std::chrono_literals;

/// Closed-loop clients on a machine of any size. A run is 100 ms of work, give or take a third, of which
/// a fiftieth cannot be shared among threads.
class Simulation {
 public:
  explicit Simulation(int cores) : budget_(cores) {}

  struct Figures {
    int usual_width;
    double runs_per_second;
  };

  /// Sets the number of clients, lets things settle, and measures.
  Figures measure(int clients) {
    wanted_clients_ = clients;
    for (; clients_ < clients; ++clients_) events_.emplace(now_ + clients_ * 100us, arrival);
    const int runs = 100 + 40 * clients;
    finish_runs(runs / 4 + clients_);
    widths_.clear();
    const TimePoint began = now_;
    finish_runs(runs);
    const auto usual = std::ranges::max_element(widths_, {}, [](const auto& use) { return use.second; });
    return {usual->first, runs / std::chrono::duration<double>(now_ - began).count()};
  }

  /// What the best single width would give these clients, had somebody tuned it for them.
  static double best_fixed_rate(int cores, int clients) {
    double best = 0;
    for (int width = 1; width <= cores; width *= 2) {
      best = std::max(best, std::min(clients, cores / width) / seconds(width));
    }
    return best;
  }

 private:
  static constexpr int arrival = 0;

  static double seconds(int width) { return 0.1 * (0.02 + 0.98 / width); }

  void finish_runs(int count) {
    while (count > 0) {
      const auto [time, width] = *events_.begin();
      events_.erase(events_.begin());
      now_ = time;
      if (width == arrival) {
        ++waiting_;
      } else {
        --count;
        busy_ -= width;
        budget_.finish(width, waiting_, now_);
        if (clients_ > wanted_clients_) {
          --clients_;
        } else {
          events_.emplace(now_ + 100us, arrival);
        }
      }
      while (waiting_ > 0 && budget_.free() > 0) start_run();
    }
  }

  void start_run() {
    budget_.start();
    const int width = budget_.fair_width(--waiting_, now_);
    budget_.widen(width);
    busy_ += width;
    EXPECT_LE(busy_, budget_.cores());
    ++widths_[width];
    const std::chrono::duration<double> took(seconds(width) *
                                             std::uniform_real_distribution(0.67, 1.33)(random_));
    events_.emplace(now_ + std::chrono::duration_cast<Duration>(took), width);
  }

  CoreBudget budget_;
  std::mt19937 random_{1};
  TimePoint now_;
  std::multimap<TimePoint, int> events_;  // An arrival, or the width of the run that ends then.
  std::map<int, int> widths_;
  int clients_ = 0;
  int wanted_clients_ = 0;
  int waiting_ = 0;
  int busy_ = 0;
};

TEST(CoreBudget, WidthIsCoresOverClients) {
  struct Case {
    int cores, clients, width;
  };
  for (const auto [cores, clients, width] : std::initializer_list<Case>{{2, 1, 2},
                                                                        {2, 2, 1},
                                                                        {2, 8, 1},
                                                                        {16, 1, 16},
                                                                        {16, 2, 8},
                                                                        {16, 8, 2},
                                                                        {16, 16, 1},
                                                                        {16, 64, 1},
                                                                        {64, 1, 64},
                                                                        {64, 4, 16},
                                                                        {64, 8, 8},
                                                                        {64, 32, 2},
                                                                        {64, 200, 1},
                                                                        {12, 1, 12},
                                                                        {12, 3, 4}}) {
    EXPECT_EQ(Simulation(cores).measure(clients).usual_width, width)
        << clients << " clients on " << cores << " cores";
  }
}

TEST(CoreBudget, NoLoadWouldDoMuchBetterWithAWidthTunedForIt) {
  for (const int cores : {2, 16, 64}) {
    for (const int clients : {1, 2, 3, 4, 5, 6, 8, 9, 12, 16, 17, 24, 33, 48, 64, 100}) {
      EXPECT_GT(Simulation(cores).measure(clients).runs_per_second,
                0.9 * Simulation::best_fixed_rate(cores, clients))
          << clients << " clients on " << cores << " cores";
    }
  }
}

TEST(CoreBudget, TheSameServerGoesWideAgainWhenTheLoadHasPassed) {
  Simulation simulation(16);
  EXPECT_EQ(simulation.measure(1).usual_width, 16);
  EXPECT_EQ(simulation.measure(40).usual_width, 1);
  EXPECT_EQ(simulation.measure(1).usual_width, 16);
}

TEST(CoreBudget, AFixedWidthBeyondTheBudgetHoldsBackEverythingElse) {
  CoreBudget budget(2);
  budget.start();
  budget.widen(8);
  EXPECT_EQ(budget.free(), 0);
  budget.finish(8, 0, TimePoint{});
  EXPECT_EQ(budget.free(), 2);
}

PROPERTY(CoreBudget, AnOfferNeverExceedsWhatIsFreeAndIsAWidthThatEnginesExpect) {
  CoreBudget budget(testing::pick(1, 64));
  for (int used = 0; budget.free() > 0;) {
    budget.start();
    const int width = budget.fair_width(testing::pick(0, 5), TimePoint{});
    budget.widen(width);
    used += width;
    RC_ASSERT(used <= budget.cores());
    RC_ASSERT(width == budget.cores() || std::has_single_bit(static_cast<unsigned>(width)));
  }
}

}  // namespace
}  // namespace despina::scheduling
