#include "model/assembly.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "tensor/rows.h"

namespace despina::model {
namespace {

using Numbers = std::vector<std::int64_t>;

/// An optional input that was left out counts as empty.
ShapeView shape_of(const Job& job, std::string_view input) {
  static constexpr std::int64_t empty = 0;
  const auto found = std::ranges::find(job.request->inputs, input, &Tensor::name);
  return found == job.request->inputs.end() ? ShapeView(&empty, 1) : ShapeView(found->shape);
}

std::int64_t elements_of(ShapeView shape) {
  return static_cast<std::int64_t>(element_count(shape).value_or(0));
}

template <class T>
Buffer buffer_of(const Numbers& numbers) {
  MutableBuffer data(numbers.size() * sizeof(T));
  std::ranges::transform(numbers, data.as<T>().begin(),
                         [](std::int64_t number) { return static_cast<T>(number); });
  return std::move(data).freeze();
}

}  // namespace

Result<> check_rows(const Tensor& output, std::int64_t rows) {
  if (has_rows(output, rows)) return {};
  return fail(Code::internal, "output '{}' has the shape {}, which does not start with the batch's {} rows",
              output.name, to_string(output.shape), rows);
}

Assembly::Assembly(const config::ModelConfig& config, config::RaggedBatching ragged)
    : config_(config), ragged_(std::move(ragged)) {
  for (const config::TensorConfig& input : config.inputs) {
    if (input.ragged) flat_inputs_.emplace_back(input.name);
  }
}

std::vector<Tensor> Assembly::merge(std::span<const Job> jobs) const {
  std::vector<Tensor> merged = jobs.front().request->inputs;
  std::vector<const Tensor*> parts(jobs.size());
  for (std::size_t position = 0; position < merged.size(); ++position) {
    Tensor& input = merged[position];
    std::ranges::transform(jobs, parts.begin(),
                           [&](const Job& job) { return &job.request->inputs[position]; });
    if (std::ranges::contains(flat_inputs_, input.name)) {
      input.data = join_data(parts);
      input.shape = {0};
      for (const Tensor* part : parts) input.shape[0] += elements_of(part->shape);
    } else {
      input = join_rows(parts);
    }
  }
  for (const config::BatchInput& input : ragged_.inputs) merged.push_back(describe(input, jobs));
  return merged;
}

Tensor Assembly::describe(const config::BatchInput& input, std::span<const Job> jobs) const {
  using enum config::BatchInput::Kind;
  Numbers numbers(input.kind == running_count_from_zero ? 1 : 0);
  const std::size_t batch_dims = config_.max_batch_size > 0 ? 1 : 0;
  for (const Job& job : jobs) {
    const ShapeView shape = shape_of(job, input.source);
    if (input.kind == row_shape || input.kind == flat_row_shape) {
      for (std::int64_t row = 0; row < job.rows; ++row) numbers.append_range(shape.subspan(batch_dims));
    } else {
      numbers.push_back(elements_of(shape));
    }
  }
  if (input.kind == running_count || input.kind == running_count_from_zero) {
    std::inclusive_scan(numbers.begin(), numbers.end(), numbers.begin());
  }
  if (input.kind == largest_count) numbers.assign(std::ranges::max(numbers), 0);

  Shape shape{std::ssize(numbers)};
  if (input.kind == row_shape) {
    shape = {size_of(jobs).rows, std::ssize(shape_of(jobs.front(), input.source).subspan(batch_dims))};
  }
  return {input.name, input.type, std::move(shape),
          input.type == DataType::int32 ? buffer_of<std::int32_t>(numbers) : buffer_of<float>(numbers)};
}

Result<std::vector<std::vector<Tensor>>> Assembly::split(std::vector<Tensor> outputs,
                                                         std::span<const Job> jobs) const {
  std::vector<std::vector<Tensor>> shares(jobs.size());
  for (std::vector<Tensor>& share : shares) share.reserve(outputs.size());
  for (Tensor& output : outputs) {
    const auto rule = std::ranges::find(ragged_.outputs, output.name, &config::BatchOutput::name);
    if (rule != ragged_.outputs.end()) {
      TRY(scatter(std::move(output), *rule, jobs, shares));
    } else if (jobs.size() == 1) {
      shares.front().push_back(std::move(output));
    } else {
      TRY(check_rows(output, size_of(jobs).rows));
      for (auto&& [job, share] : std::views::zip(jobs, shares)) share.push_back(take_rows(output, job.rows));
    }
  }
  return shares;
}

Result<> Assembly::scatter(Tensor output, const config::BatchOutput& rule, std::span<const Job> jobs,
                           std::span<std::vector<Tensor>> shares) const {
  const config::TensorConfig& promised =
      *std::ranges::find(config_.outputs, rule.name, &config::TensorConfig::name);
  Shape pattern = promised.reshape.value_or(promised.dims);
  if (config_.max_batch_size > 0) pattern.insert(pattern.begin(), any_size);

  std::int64_t elements = 0;
  for (auto&& [job, share] : std::views::zip(jobs, shares)) {
    Shape& shape = share.emplace_back(output.name, output.type, pattern).shape;
    for (auto&& [size, source_size] : std::views::zip(shape, shape_of(job, rule.source))) {
      if (size == any_size) size = source_size;
    }
    if (!element_count(shape)) {
      return fail(Code::internal, "batch_output '{}' with the shape {} cannot take its sizes from input '{}'",
                  rule.name, to_string(pattern), rule.source);
    }
    elements += elements_of(shape);
  }
  if (elements != elements_of(output.shape)) {
    return fail(Code::internal, "batch_output '{}' has {} elements, but the shapes of input '{}' call for {}",
                rule.name, elements_of(output.shape), rule.source, elements);
  }
  for (std::vector<Tensor>& share : shares) {
    share.back().data = take_elements(output.data, output.type, elements_of(share.back().shape));
  }
  return {};
}

}  // namespace despina::model
