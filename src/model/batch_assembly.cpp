#include "model/batch_assembly.h"

#include <algorithm>
#include <ranges>

#include "tensor/string_elements.h"

namespace despina::model {
namespace {

/// The bytes of the first `count` elements of `data`, which has passed `check_size`.
std::size_t bytes_of_first(std::string_view data, DataType type, std::size_t count) {
  if (type != DataType::bytes) return count * element_size(type);
  const std::size_t whole = data.size();
  for (; count > 0; --count) take_string_element(data);
  return whole - data.size();
}

}  // namespace

std::vector<Tensor> merge_inputs(std::span<const Job> jobs) {
  std::vector<Tensor> merged = jobs.front().request->inputs;
  for (std::size_t position = 0; position < merged.size(); ++position) {
    Tensor& input = merged[position];
    const auto parts = jobs | std::views::transform([position](const Job& job) {
                         return job.request->inputs[position].data.view();
                       });
    std::size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    MutableBuffer joined(size);
    char* next = joined.data();
    for (const std::string_view part : parts) next = std::ranges::copy(part, next).out;
    input.shape[0] = size_of(jobs).rows;
    input.data = std::move(joined).freeze();
  }
  return merged;
}

Result<std::vector<std::vector<Tensor>>> split_outputs(std::span<const Tensor> outputs,
                                                       std::span<const Job> jobs) {
  const std::int64_t rows = size_of(jobs).rows;
  std::vector<std::vector<Tensor>> shares(jobs.size());
  for (std::vector<Tensor>& share : shares) share.reserve(outputs.size());
  for (const Tensor& output : outputs) {
    if (output.shape.empty() || output.shape[0] != rows) {
      return fail(Code::internal,
                  "output '{}' has the shape {}, which does not start with the batch's {} rows", output.name,
                  to_string(output.shape), rows);
    }
    const std::size_t row_elements = element_count(ShapeView(output.shape).subspan(1)).value_or(0);
    std::size_t offset = 0;
    for (auto&& [job, share] : std::views::zip(jobs, shares)) {
      const std::size_t size =
          bytes_of_first(output.data.view().substr(offset), output.type, row_elements * job.rows);
      share.emplace_back(output.name, output.type, output.shape, output.data.slice(offset, size)).shape[0] =
          job.rows;
      offset += size;
    }
  }
  return shares;
}

}  // namespace despina::model
