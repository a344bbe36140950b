#pragma once

#include <simdjson.h>

#include "tensor/tensor.h"

namespace despina::http {

/// Parses one element, or an array of them, flat or nested, straight into a tensor of the given type and
/// shape. `json_size` is that of the whole text, which bounds what a shape may make it allocate. Throws
/// `simdjson_error` where the text is not JSON.
Result<Buffer> read_json_tensor(simdjson::ondemand::value data, DataType type, ShapeView shape,
                                std::size_t json_size);

}  // namespace despina::http
