#pragma once

#include <string>
#include <vector>

#include "config/model_config.h"
#include "inference/request.h"

namespace despina::http {

/// Which outputs the client wants as bytes after the JSON.
struct BinaryOutputs {
  bool all = false;
  std::vector<std::string> names;

  bool contains(std::string_view name) const;
};

/// Fills `request` from a body that is `json_size` bytes of JSON and then binary tensors, which it shares.
/// Requires: `body` is followed by `body_padding` zero bytes.
Result<BinaryOutputs> decode_infer_request(const Buffer& body, std::size_t json_size, Request& request);

/// Fills `request` from a body that is nothing but the data of the model's one input.
Result<BinaryOutputs> decode_raw_request(const Buffer& body, const config::ModelConfig& model,
                                         Request& request);

}  // namespace despina::http
