#pragma once

#include <string>
#include <vector>

#include "config/model_config.h"

namespace despina::config {

/// One parameter of the `checksum` repository agent: `key: "ALGORITHM:file" value: "digest"`.
struct Checksum {
  std::string algorithm;
  std::string file;  ///< Within the model's folder.
  std::string digest;
  std::string origin;  ///< "FILE:LINE" of the parameter.
};

/// What the model's repository agents ask for. Fails on any agent but `checksum`.
Result<std::vector<Checksum>> checksums(const ModelConfig& config);

}  // namespace despina::config
