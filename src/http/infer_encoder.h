#pragma once

#include "http/infer_decoder.h"
#include "http/message.h"

namespace despina::http {

/// The header that says where a body's JSON ends and its binary tensors start.
inline constexpr std::string_view json_size_header = "Inference-Header-Content-Length";

/// Binary outputs are shared with the reply, not copied. Requires: `response` is no error.
Reply encode_infer_response(Response response, const OutputForms& forms);

}  // namespace despina::http
