#pragma once

#include <string>
#include <string_view>

namespace despina::onnx {

/// Gives an equivalent model in which only the main graph has external initializers, for the runtime takes
/// external data from memory nowhere else. Those of nested graphs move there, under new names.
/// `weights` is the one file that holds all of the model's external data.
std::string hoist_external_initializers(std::string_view model, std::string_view weights);

}  // namespace despina::onnx
