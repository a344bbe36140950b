#pragma once

#include "config/model_config.h"
#include "inference/request.h"

namespace despina::http {

// The generate routes speak flat JSON objects, in which a member is a tensor or a parameter by its name
// alone.

/// Requires: `body` is followed by `body_padding` zero bytes.
Result<> decode_generate_request(const Buffer& body, const config::ModelConfig& model, Request& request);

/// The shape that `count` elements take as `input`: its last dimension of any size gets what the others
/// leave.
Result<Shape> fit_shape(const config::TensorConfig& input, bool batched, std::size_t count);

/// Requires: `response` is no error.
std::string encode_generate_response(const Response& response);

}  // namespace despina::http
