#pragma once

#include <cstdint>

/// The numbers of the fields in onnx.proto that the engine reads or writes.
namespace despina::onnx {

namespace model_field {
enum : std::uint64_t { ir_version = 1, graph = 7, function = 25 };
}
namespace function_field {
enum : std::uint64_t { node = 7 };
}
namespace graph_field {
enum : std::uint64_t { node = 1, initializer = 5, input = 11, output = 12, sparse_initializer = 15 };
}
namespace node_field {
enum : std::uint64_t { input = 1, output = 2, op = 4, attribute = 5, domain = 7 };
}
namespace attribute_field {
enum : std::uint64_t { tensor = 5, graph = 6, tensors = 10, graphs = 11, sparse = 22, sparses = 23 };
}
namespace tensor_field {
enum : std::uint64_t { dims = 1, type = 2, name = 8, raw_data = 9, external_data = 13, data_location = 14 };
}
namespace sparse_field {
enum : std::uint64_t { values = 1, indices = 2 };
}
namespace pair_field {
enum : std::uint64_t { key = 1, value = 2 };
}
namespace value_info_field {
enum : std::uint64_t { name = 1 };
}

}  // namespace despina::onnx
