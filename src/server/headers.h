#pragma once

#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace despina::server {

/// A request's HTTP headers or gRPC metadata. Once cleared, it takes the next request's without allocating.
class Headers {
 public:
  void add(std::string_view name, std::string_view value);
  void clear();

  /// The first of that name, in any case.
  std::optional<std::string_view> find(std::string_view name) const;

  /// Each name and value, as they came.
  auto all() const {
    return std::views::transform(fields_, [this](const Field& field) {
      const std::string_view text = std::string_view(text_).substr(field.offset);
      return std::pair(text.substr(0, field.name_size), text.substr(field.name_size, field.value_size));
    });
  }

  std::size_t size_in_memory() const { return text_.size() + fields_.size() * sizeof(Field); }

 private:
  struct Field {
    std::size_t offset;
    std::size_t name_size;
    std::size_t value_size;
  };
  std::string text_;
  std::vector<Field> fields_;
};

}  // namespace despina::server
