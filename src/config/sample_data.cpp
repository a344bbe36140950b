#include "config/sample_data.h"

#include <algorithm>
#include <random>

#include "base/files.h"
#include "tensor/rows.h"

namespace despina::config {
namespace {

constexpr std::size_t max_sample_bytes = std::size_t{2} << 30;

/// For strings, the bytes of as many empty ones.
Result<std::size_t> least_bytes(const std::string& name, DataType type, ShapeView shape) {
  const auto bytes =
      element_count(shape, type == DataType::bytes ? sizeof(std::uint32_t) : element_size(type));
  if (bytes && *bytes <= max_sample_bytes) return *bytes;
  return fail(Code::invalid_argument, "the data for '{}' with dims {} is larger than {} bytes", name,
              to_string(shape), max_sample_bytes);
}

Tensor tensor_of(std::string name, DataType type, ShapeView shape, Buffer data) {
  return {std::move(name), type, Shape(shape.begin(), shape.end()), std::move(data)};
}

}  // namespace

Result<Tensor> zero_tensor(std::string name, DataType type, ShapeView shape) {
  MutableBuffer data(TRY(least_bytes(name, type, shape)));
  std::ranges::fill(data.as<char>(), 0);
  return tensor_of(std::move(name), type, shape, std::move(data).freeze());
}

Result<Tensor> random_tensor(std::string name, DataType type, ShapeView shape) {
  if (type == DataType::bytes) return zero_tensor(std::move(name), type, shape);
  MutableBuffer data(TRY(least_bytes(name, type, shape)));
  std::minstd_rand random;  // NOLINT(*-random-generator-seed): every load should warm up alike.
  visit_element_type(type, [&]<class T>(std::type_identity<T>) {
    if constexpr (std::integral<T>) {
      std::ranges::generate(data.as<T>(), [&] { return static_cast<T>(random() & 1); });
    } else if constexpr (!std::is_same_v<T, std::string_view>) {
      std::ranges::generate(data.as<T>(), [&] { return T(std::uniform_real_distribution<float>()(random)); });
    }
  });
  return tensor_of(std::move(name), type, shape, std::move(data).freeze());
}

Result<Tensor> file_tensor(std::string name, DataType type, ShapeView shape,
                           const std::filesystem::path& file) {
  TRY(least_bytes(name, type, shape));
  const std::string content = TRY(read_file(file, max_sample_bytes));
  // A file may be longer than it need be, so this header would pass for data.
  if (content.starts_with("\x93NUMPY")) {
    return fail(Code::invalid_argument,
                "{} is a .npy file, but '{}' needs the bare elements; write it with tofile()", file.string(),
                name);
  }
  const auto size = bytes_of_first(content, type, element_count(shape).value_or(0));
  if (!size) {
    return fail(Code::invalid_argument,
                "{} is too short for '{}', which is {} {}; correct the file or the dims", file.string(), name,
                config_name(type), to_string(shape));
  }
  return tensor_of(std::move(name), type, shape, Buffer::copy_of(std::string_view(content).substr(0, *size)));
}

}  // namespace despina::config
