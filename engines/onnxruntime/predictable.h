#pragma once

#include "outline.h"

namespace despina::onnx {

/// Whether the work of a run follows from the shapes of its inputs alone, whatever their values.
/// False when unsure, as for any operator that is not known here.
bool is_predictable(const Outline& outline);

}  // namespace despina::onnx
