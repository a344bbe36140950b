#pragma once

#include <optional>
#include <vector>

#include "tensor/tensor.h"

namespace despina::ensemble {

/// Those rows of a request that a step runs for, or that a tensor holds. All of them by default.
class Rows {
 public:
  Rows() = default;
  /// One flag for each row of the request.
  explicit Rows(std::vector<bool> flags);
  static Rows none() { return Rows({false}); }

  bool is_all() const { return !none_ && flags_.empty(); }
  bool is_none() const { return none_; }
  bool has(std::size_t row) const { return flags_.empty() ? !none_ : flags_[row]; }

  /// How many rows the request has; 0 if these are all or none, which fit a request of any size.
  std::size_t total() const { return flags_.size(); }

  bool operator==(const Rows&) const = default;

 private:
  std::vector<bool> flags_;
  bool none_ = false;
};

/// What a tensor of the ensemble holds for one request.
struct Part {
  std::optional<Tensor> tensor;  ///< Its first dimension counts `rows`. Empty if left out or skipped.
  Rows rows;
};

// An error means that a step gave another number of rows than the others, or rows of another shape.

Result<Rows> intersect(const Rows& a, const Rows& b);

/// The rows of `condition` whose value is `wanted`. One that was left out is false throughout.
/// Without `batched`, it must be a single value.
Result<Rows> rows_where(const Part& condition, bool wanted, bool batched);

/// Cuts `part` down to `rows`, which are among its own and not none. Adjacent rows are not copied.
Result<> keep_rows(Part& part, const Rows& rows);

/// `first`, with `second` in the rows that it lacks.
Result<Part> fill_in(Part first, Part second);

}  // namespace despina::ensemble
