#include "server/headers.h"

#include "base/text.h"

namespace despina::server {

void Headers::add(std::string_view name, std::string_view value) {
  fields_.push_back({text_.size(), name.size(), value.size()});
  text_.append(name).append(value);
}

void Headers::clear() {
  text_.clear();
  fields_.clear();
}

std::optional<std::string_view> Headers::find(std::string_view name) const {
  const std::string_view text = text_;
  for (const Field& field : fields_) {
    if (field.name_size == name.size() &&
        equal_ignoring_case(text.substr(field.offset, field.name_size), name)) {
      return text.substr(field.offset + field.name_size, field.value_size);
    }
  }
  return std::nullopt;
}

}  // namespace despina::server
