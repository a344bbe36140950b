#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "config/model_config.h"
#include "model/alarms.h"
#include "model/options.h"
#include "scheduling/resource_pools.h"

namespace despina::model {

class Planner;

/// Puts a lock around the `ResourcePools` of all models, and wakes a model whose turn has come.
///
/// Threads: a model calls in while it holds its own lock.
class RateLimiter {
 public:
  /// One for each instance of a model, in their order.
  using Holders = std::vector<scheduling::ResourcePools::Holder>;

  RateLimiter(const Options& options, Alarms& alarms);

  bool is_on() const { return is_on_; }

  /// Gives none if the limiter is off, or if the model needs no resources.
  Result<Holders> join(const config::ModelConfig& config, int instances,
                       const std::weak_ptr<Alarms::Listener>& model);
  void leave(const Holders& holders);

  /// Asks for what the planner's idle instances need, and tells it which of them may start.
  void update(const Holders& holders, Planner& planner);

  /// Follow it with `update`, so that the model competes for what it gave back.
  void finish(scheduling::ResourcePools::Holder holder);

 private:
  void wake_those_granted(const Holders& awake);

  const bool is_on_;
  Alarms& alarms_;
  std::mutex mutex_;
  scheduling::ResourcePools pools_;
  std::map<scheduling::ResourcePools::Holder, std::weak_ptr<Alarms::Listener>> models_;
};

}  // namespace despina::model
