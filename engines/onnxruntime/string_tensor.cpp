#include "string_tensor.h"

#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <string_view>

#include "failure.h"

namespace despina::onnx {
namespace {

using Length = std::uint32_t;

std::size_t element_count(const Ort::Value& value) {
  return value.GetTensorTypeAndShapeInfo().GetElementCount();
}

}  // namespace

Ort::Value to_string_value(const DespinaTensor& tensor) {
  std::string_view rest(static_cast<const char*>(tensor.data), tensor.byte_size);
  const auto take = [&](void* into, std::size_t size) {
    if (size > rest.size()) {
      throw Failure(DESPINA_INVALID_ARGUMENT, "input '{}' has fewer strings than its shape needs",
                    tensor.name);
    }
    rest.remove_prefix(rest.copy(static_cast<char*>(into), size));
  };

  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.shape, tensor.rank,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (std::size_t i = 0, count = element_count(value); i < count; ++i) {
    Length length = 0;
    take(&length, sizeof length);
    take(value.GetResizedStringTensorElementBuffer(i, length), length);
  }
  return value;
}

DespinaBuffer* from_string_value(const DespinaHost& host, const Ort::Value& value, DespinaTensor& tensor) {
  const std::size_t count = element_count(value);
  tensor.byte_size = count * sizeof(Length) + value.GetStringTensorDataLength();
  if (tensor.byte_size == 0) return nullptr;

  void* data = nullptr;
  std::unique_ptr<DespinaBuffer, decltype(host.release)> buffer(host.allocate(tensor.byte_size, &data),
                                                                host.release);
  if (!buffer) throw std::bad_alloc();
  tensor.data = data;
  tensor.buffer = buffer.get();

  auto* next = static_cast<char*>(data);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = value.GetStringTensorElementLength(i);
    if (size > std::numeric_limits<Length>::max()) {
      throw Failure(DESPINA_TOO_LARGE, "output '{}' has a string of {} bytes", tensor.name, size);
    }
    const auto length = static_cast<Length>(size);
    std::memcpy(next, &length, sizeof length);
    value.GetStringTensorElement(size, i, next + sizeof length);
    next += sizeof length + size;
  }
  return buffer.release();
}

}  // namespace despina::onnx
