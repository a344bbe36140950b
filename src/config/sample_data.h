#pragma once

#include <filesystem>
#include <string>

#include "tensor/tensor.h"

namespace despina::config {

// The tensors that a config spells out: warm-up inputs and initial states. Each fails if it is too large.

/// Zeros, or empty strings.
Result<Tensor> zero_tensor(std::string name, DataType type, ShapeView shape);

/// Floats from 0 to 1 and whole numbers 0 or 1, which any model can take as values or as indices.
Result<Tensor> random_tensor(std::string name, DataType type, ShapeView shape);

/// The first elements of a file in the raw layout.
Result<Tensor> file_tensor(std::string name, DataType type, ShapeView shape,
                           const std::filesystem::path& file);

}  // namespace despina::config
