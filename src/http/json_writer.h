#pragma once

#include <string>
#include <string_view>

#include "inference/response.h"

namespace despina::http {

// The JSON of an inference reply is written by hand, because its tensors would swamp a document tree.

/// Quotes and escapes `text`. Bytes above ASCII pass unchanged.
void append_json_string(std::string& json, std::string_view text);

void append_json_value(std::string& json, const Parameter::Value& value);
void append_json_array(std::string& json, ShapeView numbers);

/// The tensor's elements as one flat array.
void append_json_array(std::string& json, const Tensor& tensor);

}  // namespace despina::http
