#pragma once

#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "model/model.h"
#include "repository/loader.h"
#include "telemetry/metrics_options.h"

namespace despina::repository {

using model::ModelPtr;

enum class State { loading, ready, unavailable };

struct VersionStatus {
  std::string model;
  std::optional<std::int64_t> version;  ///< None if the model failed before any version was chosen.
  State state = State::loading;
  std::string reason;  ///< Why it is unavailable.
};

/// The models that the server knows, and the state of each version. Safe to call from any thread.
class Repository {
 public:
  Repository(Options options, telemetry::MetricsOptions metrics, model::Commons& commons,
             engine::Services services);
  ~Repository() { unload_all(); }

  /// Loads every model, several at once; each serves as soon as it is in. Fails only if the models cannot
  /// be listed: how each one fared is in `statuses`. After `stop`, no further load begins.
  Result<> load_all(const std::stop_token& stop);

  /// Waits for the requests that the models have accepted.
  void unload_all();

  /// The version asked for, or else the highest that is ready.
  Result<ModelPtr> find(std::string_view name, std::optional<std::int64_t> version) const;

  /// The ready versions of one model, or of all if `name` is empty, by name and then by version.
  std::vector<ModelPtr> ready_versions(std::string_view name) const;

  std::vector<VersionStatus> statuses() const;

  /// Whether every version that was chosen is ready, and every model had one to choose.
  bool all_ready() const;

 private:
  struct Entry {
    State state = State::loading;
    std::string reason;
    std::map<std::int64_t, ModelPtr> versions;  ///< Null unless `state` is ready: all of them load or none.
  };

  void load_wave(const std::vector<ModelLocation>& models, const std::stop_token& stop);
  void load_model(const ModelLocation& location);
  Result<ModelPtr> load_version(const Candidate& candidate, std::int64_t version) const;
  void publish(const std::string& name, Entry entry);

  const Options options_;
  const telemetry::MetricsOptions metrics_;
  model::Commons& commons_;
  const telemetry::Logger& log_;
  const Loader loader_;

  mutable std::shared_mutex mutex_;
  std::vector<ModelPtr> load_order_;
  std::map<std::string, Entry, std::less<>> entries_;  // Guarded by `mutex_`.
};

}  // namespace despina::repository
