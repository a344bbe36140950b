#pragma once

#include "config/rules.h"
#include "tensor/tensor.h"

namespace despina::config {

/// Reports each way in which a complete config and its model file disagree.
void check_agreement(const Review& review, const Signature& signature);

/// Whether the tensor's first dimension can count the items of a batch.
inline bool can_batch(const TensorSpec& spec) {
  return !spec.shape.empty() && spec.shape.front() == any_size;
}

inline bool is_scalar(const TensorSpec& spec) { return spec.shape.empty() && !spec.any_rank; }

/// What the engine gets or gives for an entry of `input` or `output`, without the batch dimension.
template <class Tensor>
ShapeView engine_dims(const Tensor& tensor) {
  return view(tensor.has_reshape() ? tensor.reshape().shape() : tensor.dims());
}

/// The tensor of this name, or null.
const TensorSpec* find_spec(std::span<const TensorSpec> specs, std::string_view name);

}  // namespace despina::config
