#pragma once

#include <array>
#include <optional>

#include <onnxruntime_c_api.h>

#include "despina/engine.h"

namespace despina::onnx {

/// Indexed by `DespinaType`.
inline constexpr std::array onnx_types{
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,     ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,    ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
};

inline ONNXTensorElementDataType to_onnx(DespinaType type) { return onnx_types.at(type); }

/// Gives nothing for the types that the protocol lacks, such as complex numbers and 8-bit floats.
inline std::optional<DespinaType> from_onnx(ONNXTensorElementDataType type) {
  for (int index = DESPINA_BOOL; index <= DESPINA_BF16; ++index) {
    if (onnx_types[index] == type) return static_cast<DespinaType>(index);
  }
  return std::nullopt;
}

}  // namespace despina::onnx
