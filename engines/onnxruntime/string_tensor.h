#pragma once

#include <onnxruntime_cxx_api.h>

#include "despina/engine.h"

namespace despina::onnx {

/// Copies a tensor of length-prefixed elements into the runtime's strings. They may hold any bytes, NUL too.
Ort::Value to_string_value(const DespinaTensor& tensor);

/// The reverse: fills in the data of `tensor`, and gives the caller a reference to the buffer that holds it.
DespinaBuffer* from_string_value(const DespinaHost& host, const Ort::Value& value, DespinaTensor& tensor);

}  // namespace despina::onnx
