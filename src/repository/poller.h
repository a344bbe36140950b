#pragma once

#include <stop_token>

#include "repository/rollout.h"
#include "repository/watch.h"

namespace despina::repository {

/// Keeps what serves in step with the repositories. For one thread at a time.
class Poller {
 public:
  Poller(Builder& builder, Catalog& catalog);

  /// Loads all that is there now, and gives whether all of it loaded.
  Result<bool> start(const std::stop_token& stop);

  /// Scans again and again, until `stop`.
  void run(const std::stop_token& stop);

 private:
  Result<std::vector<ModelId>> scan();
  void poll(const std::stop_token& stop);
  void load(const ModelIds& models, const std::stop_token& stop);
  Readings read(const ModelIds& models);
  Failures attempt(const Readings& readings, const std::stop_token& stop);
  ModelIds unwired_among(const ModelIds& models) const;

  Builder& builder_;
  Catalog& catalog_;
  const Options& options_;
  const Duration settling_time_;
  Watch watch_;
  std::set<std::string> obstacles_;  // Those of the last poll, so that each is logged once.
};

}  // namespace despina::repository
