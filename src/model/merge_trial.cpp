#include "model/merge_trial.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ranges>

namespace despina::model {
namespace {

template <class T>
concept Float = std::floating_point<T> || HalfFloat<T>;

template <Float T>
double widen(T value) {
  return static_cast<std::conditional_t<HalfFloat<T>, float, T>>(value);
}

template <Float T>
bool nearly_equal(std::span<const T> alone, std::span<const T> merged) {
  double scale = 0;
  for (const T value : alone) {
    if (std::isfinite(widen(value))) scale = std::max(scale, std::abs(widen(value)));
  }
  const double tolerance = scale * (HalfFloat<T> ? 1e-2 : 1e-4);
  return std::ranges::equal(alone, merged, [&](T a, T b) {
    return widen(a) == widen(b) || std::abs(widen(a) - widen(b)) <= tolerance ||
           (std::isnan(widen(a)) && std::isnan(widen(b)));
  });
}

bool same_up_to_rounding(const Tensor& alone, const Tensor& merged) {
  if (alone.name != merged.name || alone.shape != merged.shape) return false;
  return visit_element_type(alone.type, [&]<class T>(std::type_identity<T>) {
    if constexpr (Float<T>) return nearly_equal(alone.data.as<T>(), merged.data.as<T>());
    return alone.data.view() == merged.data.view();
  });
}

/// Other values that the model is likely to accept: floats move to another range, and the rest, which may
/// be indices, become zero or empty.
Buffer other_values(const Tensor& input) {
  constexpr std::size_t empty_string_size = 4;
  MutableBuffer other(input.type == DataType::bytes
                          ? element_count(input.shape, empty_string_size).value_or(0)
                          : input.data.size());
  std::ranges::fill(other.as<char>(), 0);
  visit_element_type(input.type, [&]<class T>(std::type_identity<T>) {
    if constexpr (Float<T>) {
      const std::span<const T> values = input.data.as<T>();
      for (const auto [from, to] : std::views::zip(values, other.as<T>())) {
        to = T(static_cast<float>(widen(from) * 3 + 1));
      }
    }
  });
  return std::move(other).freeze();
}

struct Comparison {
  std::function<void(bool)> verdict;
  std::array<Response, 2> responses;
  std::atomic<int> awaited = 2;

  void take(std::size_t side, Response&& response) {
    responses[side] = std::move(response);
    if (--awaited > 0) return;
    const auto& [alone, merged] = responses;
    verdict(!alone.error && !merged.error &&
            std::ranges::equal(alone.outputs, merged.outputs, same_up_to_rounding));
  }
};

Job copy_of(const Job& sample) {
  auto request = std::make_unique<Request>();
  request->inputs = sample.request->inputs;
  request->on_response = [](Response&&) {};
  return {.request = std::move(request),
          .rows = sample.rows,
          .row_bytes = sample.row_bytes,
          .arrived = sample.arrived,
          .trial = true};
}

}  // namespace

std::array<Jobs, 2> merge_trial(const Job& sample, std::function<void(bool)> verdict) {
  // The different rows show up a mean or a maximum, and the repeated ones a sum.
  std::array<Jobs, 2> batches;
  Jobs& merged = batches[1];
  for (Tensor& input : merged.emplace_back(copy_of(sample)).request->inputs) input.data = other_values(input);
  merged.push_back(copy_of(sample));

  const auto comparison = std::make_shared<Comparison>(std::move(verdict));
  for (std::size_t side = 0; side < batches.size(); ++side) {
    batches[side].emplace_back(copy_of(sample)).request->on_response =
        [comparison, side](Response&& response) { comparison->take(side, std::move(response)); };
  }
  return batches;
}

}  // namespace despina::model
