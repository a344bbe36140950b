#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace despina::model {

Result<> check_classifiable(std::string_view output, DataType type);

/// The `count` highest elements of each row, or of the whole tensor if not `batched`, as BYTES elements
/// "value:index" or "value:index:label". Ties go to the lower index, and NaN comes last.
Tensor classify(const Tensor& scores, bool batched, std::size_t count, std::span<const std::string> labels);

}  // namespace despina::model
