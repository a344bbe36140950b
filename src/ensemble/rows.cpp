#include "ensemble/rows.h"

#include <algorithm>
#include <ranges>

#include "tensor/string_elements.h"

namespace despina::ensemble {
namespace {

Result<std::size_t> common_total(const Rows& a, const Rows& b) {
  if (a.total() == 0 || b.total() == 0 || a.total() == b.total()) return std::max(a.total(), b.total());
  return fail(Code::invalid_argument, "one condition has {} rows and another has {}", a.total(), b.total());
}

template <class Test>
Rows rows_that(std::size_t total, const Test& test) {
  return Rows(std::views::iota(0UZ, total) | std::views::transform(test) | std::ranges::to<std::vector>());
}

/// Walks a part's bytes row by row.
class RowReader {
 public:
  /// Requires: the part has a tensor.
  static Result<RowReader> of(const Part& part, std::size_t total) {
    const Tensor& tensor = *part.tensor;
    const auto count = std::ranges::count_if(std::views::iota(0UZ, total),
                                             [&](std::size_t row) { return part.rows.has(row); });
    if (!tensor.shape.empty() && tensor.shape[0] == count) return RowReader(tensor);
    return fail(Code::invalid_argument, "'{}' has the shape {}, but its condition calls for {} rows",
                tensor.name, to_string(tensor.shape), count);
  }

  std::string_view next() {
    const char* start = rest_.data();
    if (type_ == DataType::bytes) {
      for (std::size_t element = 0; element < row_elements_; ++element) take_string_element(rest_);
    } else {
      rest_.remove_prefix(row_elements_ * element_size(type_));
    }
    return {start, rest_.data()};
  }

 private:
  explicit RowReader(const Tensor& tensor)
      : rest_(tensor.data.view()),
        type_(tensor.type),
        row_elements_(element_count(ShapeView(tensor.shape).subspan(1)).value_or(0)) {}

  std::string_view rest_;
  DataType type_;
  std::size_t row_elements_;
};

Buffer concatenate(std::span<const std::string_view> pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  MutableBuffer joined(size);
  char* next = joined.data();
  for (const std::string_view piece : pieces) next = std::ranges::copy(piece, next).out;
  return std::move(joined).freeze();
}

}  // namespace

Rows::Rows(std::vector<bool> flags) {
  if (!std::ranges::contains(flags, false)) return;
  none_ = !std::ranges::contains(flags, true);
  if (!none_) flags_ = std::move(flags);
}

Result<Rows> intersect(const Rows& a, const Rows& b) {
  if (a.is_all() || b.is_none()) return b;
  if (b.is_all() || a.is_none()) return a;
  return rows_that(TRY(common_total(a, b)), [&](std::size_t row) { return a.has(row) && b.has(row); });
}

Result<Rows> rows_where(const Part& condition, bool wanted, bool batched) {
  if (!condition.tensor) return wanted ? Rows::none() : condition.rows;
  const Tensor& tensor = *condition.tensor;
  const std::size_t values = tensor.data.size();
  if (!batched && values != 1) {
    return fail(Code::invalid_argument,
                "the condition '{}' has the shape {}, but without batching it must be one value", tensor.name,
                to_string(tensor.shape));
  }
  const auto holds = [&](std::string_view value) { return (value.front() != 0) == wanted; };
  if (values == 1 && condition.rows.is_all()) return holds(tensor.data.view()) ? Rows() : Rows::none();

  if (tensor.shape.empty() || std::cmp_not_equal(tensor.shape[0], values)) {
    return fail(Code::invalid_argument, "the condition '{}' has the shape {}, not one value for each row",
                tensor.name, to_string(tensor.shape));
  }
  std::vector<bool> flags(condition.rows.is_all() ? values : condition.rows.total());
  RowReader reader = TRY(RowReader::of(condition, flags.size()));
  for (std::size_t row = 0; row < flags.size(); ++row)
    flags[row] = condition.rows.has(row) && holds(reader.next());
  return Rows(std::move(flags));
}

Result<> keep_rows(Part& part, const Rows& rows) {
  if (part.tensor && part.rows != rows) {
    RowReader reader = TRY(RowReader::of(part, rows.total()));
    std::vector<std::string_view> kept;
    for (std::size_t row = 0; row < rows.total(); ++row) {
      if (!part.rows.has(row)) continue;
      const std::string_view bytes = reader.next();
      if (rows.has(row)) kept.push_back(bytes);
    }
    const auto has_gap = [](std::string_view a, std::string_view b) { return a.end() != b.begin(); };
    Buffer& data = part.tensor->data;
    data = std::ranges::adjacent_find(kept, has_gap) != kept.end()
               ? concatenate(kept)
               : data.slice(kept.front().data() - data.data(), kept.back().end() - kept.front().begin());
    part.tensor->shape[0] = std::ssize(kept);
  }
  part.rows = rows;
  return {};
}

Result<Part> fill_in(Part first, Part second) {
  if (first.rows.is_all() || second.rows.is_none()) return first;
  if (first.rows.is_none()) return second;
  const std::size_t total = TRY(common_total(first.rows, second.rows));
  Rows rows = rows_that(total, [&](std::size_t row) { return first.rows.has(row) || second.rows.has(row); });
  if (rows == first.rows) return first;
  if (!first.tensor && !second.tensor) return Part{.rows = std::move(rows)};
  if (!first.tensor || !second.tensor) {
    return fail(Code::invalid_argument, "'{}' fills only some rows, and its counterpart was left out",
                (first.tensor ? first : second).tensor->name);
  }

  RowReader first_rows = TRY(RowReader::of(first, total));
  RowReader second_rows = TRY(RowReader::of(second, total));
  Tensor& tensor = *first.tensor;
  if (!std::ranges::equal(tensor.shape | std::views::drop(1), second.tensor->shape | std::views::drop(1))) {
    return fail(Code::invalid_argument,
                "rows of '{}' {} and of '{}' {} differ in shape, so they cannot share a tensor; send them in "
                "separate requests",
                tensor.name, to_string(tensor.shape), second.tensor->name, to_string(second.tensor->shape));
  }
  std::vector<std::string_view> pieces;
  for (std::size_t row = 0; row < total; ++row) {
    const std::string_view spare = second.rows.has(row) ? second_rows.next() : "";
    if (rows.has(row)) pieces.push_back(first.rows.has(row) ? first_rows.next() : spare);
  }
  tensor.data = concatenate(pieces);
  tensor.shape[0] = std::ssize(pieces);
  return Part{std::move(tensor), std::move(rows)};
}

}  // namespace despina::ensemble
