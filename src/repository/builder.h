#pragma once

#include <condition_variable>
#include <mutex>

#include "repository/catalog.h"
#include "repository/loader.h"
#include "telemetry/metrics_options.h"

namespace despina::repository {

/// Makes copies of versions that are warm and ready to serve. Safe to call from any thread.
class Builder {
 public:
  using Stats = std::shared_ptr<telemetry::ModelStats>;

  /// `options` must outlive this.
  Builder(const Options& options, telemetry::MetricsOptions metrics, model::Commons& commons,
          engine::Services services);

  const Options& options() const { return options_; }
  const Loader& loader() const { return loader_; }
  const telemetry::Logger& log() const { return log_; }

  // `stats` are those of the copy that the new one is to replace, or null.

  /// Waits while `load_threads` others load. Fails if `stop` comes before its turn, or during its warm-up.
  Result<Copy> load(const Candidate& candidate, std::int64_t version, const Stats& stats,
                    const std::stop_token& stop);

  Result<Copy> assemble(const Candidate& candidate, std::int64_t version, const Stats& stats,
                        std::vector<ModelPtr> steps) const;

 private:
  Result<ModelPtr> load_once(const Candidate& candidate, std::int64_t version, const Stats& stats,
                             const std::stop_token& stop) const;
  model::Identity identity(const Candidate& candidate, config::ModelConfig completed, std::int64_t version,
                           Stats stats) const;

  const Options& options_;
  const telemetry::MetricsOptions metrics_;
  model::Commons& commons_;
  const telemetry::Logger& log_;
  const Loader loader_;

  std::mutex mutex_;
  std::condition_variable_any turn_ended_;
  int loading_ = 0;  // Guarded by `mutex_`.
};

}  // namespace despina::repository
