#pragma once

#include "outline.h"

namespace despina::onnx {

/// Whether the work of a run follows from the shapes of its inputs alone, whatever their values.
/// False when unsure, as for any operator that is not known here.
bool is_predictable(const Outline& outline);

/// Whether one row could affect another in a way that shows only for some values, so that a trial with a few
/// of them might miss it.
bool rows_may_mix(const Outline& outline);

}  // namespace despina::onnx
