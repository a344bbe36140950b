#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "engine/engine.h"

struct DespinaEngine;

namespace despina::engine {

/// An engine's shared library. It stays in the process for good, since its buffers may outlive any model.
class Plugin {
 public:
  /// Opens libdespina_<backend>.so in the first of `folders` that has it.
  static Result<Plugin> open(std::string_view backend, std::span<const std::filesystem::path> folders);

  Result<std::unique_ptr<Engine>> load(const ModelSource& source, Services services) const;

 private:
  explicit Plugin(const DespinaEngine* table) : table_(table) {}

  const DespinaEngine* table_;
};

}  // namespace despina::engine
