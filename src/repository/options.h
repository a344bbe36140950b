#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/container_limits.h"
#include "config/model_config.h"

namespace despina::repository {

using Settings = std::map<std::string, std::string>;

enum class ControlMode { none, poll, on_request };

struct Options {
  ControlMode control_mode = ControlMode::none;  ///< `on_request` is what the flag calls "explicit".
  std::vector<std::filesystem::path> repositories;
  /// Models outside any repository: a model's folder, or one model file.
  std::vector<std::filesystem::path> lone_models;

  config::ReadOptions reading;
  bool auto_complete = true;
  /// By backend. Those under the empty name hold for every backend.
  std::map<std::string, Settings> backend_settings;

  std::vector<std::filesystem::path> engine_folders;
  std::filesystem::path cache_folder;  ///< Empty for none.
  std::uint64_t cache_limit = std::uint64_t{20} << 30;
  std::uint64_t memory_limit = usable_memory();
  int load_threads = 4;
};

}  // namespace despina::repository
