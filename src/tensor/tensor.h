#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "tensor/buffer.h"
#include "tensor/data_type.h"
#include "tensor/shape.h"

namespace despina {

/// Row-major, little-endian and unpadded, at an address aligned for the element type.
/// `string_elements.h` has the layout of `DataType::bytes`.
struct Tensor {
  std::string name;
  DataType type = DataType::fp32;
  Shape shape;
  Buffer data;
};

/// Checks that the data holds exactly the elements that the shape calls for.
Result<> check_size(const Tensor& tensor);

/// One input or output as a model file declares it.
struct TensorSpec {
  std::string name;
  DataType type = DataType::fp32;
  Shape shape;            ///< The whole shape, with `any_size` where it varies. Empty for a scalar.
  bool any_rank = false;  ///< The file says nothing of the shape.
  bool optional = false;  ///< An input with a default value.
};

/// What a model file takes and gives.
struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

}  // namespace despina
