#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "repository/layout.h"
#include "repository/options.h"

namespace despina::repository {

/// A model whose config and folder have been read, ready for its versions to be loaded.
struct Candidate {
  ModelLocation location;
  config::ModelConfig config;
  std::vector<std::int64_t> versions;
  std::vector<std::string> warnings;
};

struct LoadedVersion {
  config::ModelConfig config;  ///< Completed from this version's file.
  std::unique_ptr<engine::Engine> engine;
};

/// The steps from a folder to a loaded engine. Serving and `despina check` both take them, so that what
/// passes the check also loads.
class Loader {
 public:
  enum class Purpose { serve, inspect };

  /// `options` must outlive this.
  Loader(const Options& options, engine::Services services, int cores, Purpose purpose)
      : options_(options), services_(services), cores_(cores), purpose_(purpose) {}

  Result<Candidate> read(const ModelLocation& location) const;
  Result<LoadedVersion> load(const Candidate& candidate, std::int64_t version) const;

 private:
  Settings settings_for(const std::string& backend) const;
  Result<config::CompletionOptions> completion_options(const Settings& settings) const;

  const Options& options_;
  engine::Services services_;
  int cores_;
  Purpose purpose_;
};

}  // namespace despina::repository
