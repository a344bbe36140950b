#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/agents.h"
#include "engine/engine.h"
#include "repository/layout.h"
#include "repository/options.h"
#include "repository/survey.h"

namespace despina::repository {

class Upload;

/// Where a model is read from.
struct Source {
  ModelLocation location;
  Survey files;                            ///< As they were before anything was read.
  std::optional<std::string> config_json;  ///< From a load request, in place of the folder's config.
  std::shared_ptr<const Upload> upload;    ///< Keeps the folder, if a load request brought it.
};

/// A model whose config and folder have been read, ready for its versions to be loaded.
struct Candidate {
  Source source;
  config::ModelConfig config;
  std::vector<std::int64_t> versions;
  std::vector<std::string> warnings;
  std::vector<config::Checksum> checksums;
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

  const Options& options() const { return options_; }

  Result<Candidate> read(Source source) const;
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
