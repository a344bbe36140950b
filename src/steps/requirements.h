#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "config/model_config.h"
#include "config/problems.h"

namespace despina::steps {

/// A tensor that a backend knows by name.
struct KnownTensor {
  std::string_view name;
  std::optional<DataType> type;  ///< Any, if not given.
  bool required = true;
};

/// Holds a config against what its backend needs, and gathers all that is amiss.
class Requirements : public config::Problems {
 public:
  explicit Requirements(const config::ModelConfig& config);

  /// The config may list only these inputs and outputs.
  void expect_tensors(const std::vector<KnownTensor>& inputs, const std::vector<KnownTensor>& outputs);

  /// The output at `position` must be able to have the type and the shape of `input`.
  void expect_like(std::size_t position, const config::TensorConfig& input);

  /// The config's tensors must be INPUT and OUTPUT, both INT32 and alike.
  void expect_int32_pair();

  void expect_setting(bool is_set, std::string_view as_written);
  void expect_iterative();

  /// The value of a parameter that is a whole number up to `most`; 0 if it is not set.
  std::uint32_t number(const std::string& parameter, std::uint32_t most);

 private:
  void expect(const std::string& kind, std::span<const config::TensorConfig> listed,
              std::span<const KnownTensor> known);

  const config::ModelConfig& config_;
};

/// The element of `tensors` that has this name, or null.
template <class Range>
auto find_tensor(const Range& tensors, std::string_view name) -> decltype(&*tensors.begin()) {
  for (const auto& tensor : tensors) {
    if (tensor.name == name) return &tensor;
  }
  return nullptr;
}

/// The shape in which an engine sees a tensor, without the batch dimension.
inline const Shape& engine_dims(const config::TensorConfig& tensor) {
  return tensor.reshape ? *tensor.reshape : tensor.dims;
}

}  // namespace despina::steps
