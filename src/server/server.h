#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inference/dispatcher.h"
#include "repository/repository.h"
#include "server/access.h"
#include "telemetry/metrics_page.h"

namespace despina::server {

std::string_view version();

/// The parts of the protocol that this server speaks, by the names that clients look for.
std::span<const std::string_view> extensions();

struct Options {
  repository::Options models;
  AccessRules access;
  std::string name = "triton";  ///< In the server's metadata, where Triton's clients expect this.
  int cores = 1;
  bool strict_readiness = true;
  bool cpu_metrics = true;
  Duration metrics_interval = std::chrono::seconds(2);
};

struct ModelMetadata {
  std::string name;
  std::vector<std::string> versions;
  std::string platform;
  Signature signature;  ///< As clients see it: with the batch dimension, and before any reshape.
};

/// A model as a client names it. An empty version is the highest that is ready.
struct ModelRef {
  std::string_view name;
  std::string_view version;
};

/// All of despina but its sockets: every protocol is an adapter over this. Safe to call from any thread.
class Server final : public Dispatcher {
 public:
  /// Loads nothing yet. `log` must outlive the server.
  Server(Options options, const telemetry::Logger& log);

  /// Blocks until every model has loaded or failed. Meanwhile the other members answer.
  Result<> load_models(const std::stop_token& stop);

  /// From now on the server is not ready. It still answers what it is sent.
  void begin_shutdown() { shutting_down_ = true; }

  /// Waits for the requests that were accepted. Later ones are refused.
  void unload_models() { repository_.unload_all(); }

  void submit(std::span<RequestPtr> requests, CallerThread thread) override;

  const Options& options() const { return options_; }
  const telemetry::Logger& log() const { return log_; }
  const repository::Repository& repository() const { return repository_; }

  bool is_ready() const;
  Result<repository::ModelPtr> find(ModelRef model) const;
  Result<ModelMetadata> metadata(ModelRef model) const;

  /// For one version, all of a model's if the version is empty, or all models' if the name is too.
  Result<std::vector<telemetry::ModelReport>> statistics(ModelRef model) const;

  std::string metrics_page();

 private:
  const Options options_;
  const telemetry::Logger& log_;
  telemetry::MachineGauges machine_;
  std::atomic<bool> loaded_ = false;
  std::atomic<bool> shutting_down_ = false;
  model::Executor executor_;
  repository::Repository repository_;  // Last, so that the models drain while all else still stands.
};

}  // namespace despina::server
