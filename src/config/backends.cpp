#include "config/backends.h"

#include <algorithm>

namespace despina::config {
namespace {

const ModelFormat* recognise(const pb::ModelConfig& message,
                             std::span<const std::filesystem::path> subfolders) {
  const auto first_that = [&](auto fits) -> const ModelFormat* {
    for (const ModelFormat& format : model_formats) {
      if ((message.backend().empty() || message.backend() == format.backend) && fits(format)) return &format;
    }
    return nullptr;
  };

  if (!message.platform().empty()) {
    if (const auto* found =
            first_that([&](const auto& format) { return format.platform == message.platform(); }))
      return found;
  }
  if (const auto* found =
          first_that([&](const auto& format) { return format.filename == message.default_model_filename(); }))
    return found;
  if (message.platform().empty() && message.default_model_filename().empty()) {
    for (const std::filesystem::path& subfolder : subfolders) {
      std::error_code ignored;
      if (const auto* found =
              first_that([&](const auto& format) { return exists(subfolder / format.filename, ignored); }))
        return found;
    }
  }
  return first_that([&](const auto& format) { return format.backend == message.backend(); });
}

}  // namespace

void infer_backend(pb::ModelConfig& message, std::span<const std::filesystem::path> subfolders) {
  if (is_ensemble(message)) return;

  if (const ModelFormat* format = recognise(message, subfolders)) {
    message.set_backend(format->backend);
    if (message.platform().empty()) message.set_platform(format->platform);
    if (message.default_model_filename().empty()) message.set_default_model_filename(format->filename);
    return;
  }

  // A model named "resize.dali" asks for the backend "dali".
  const std::size_t dot = message.name().find('.');
  const bool says_nothing =
      message.backend().empty() && message.platform().empty() && message.default_model_filename().empty();
  if (says_nothing && dot != std::string::npos && dot > 0) {
    message.set_backend(message.name().substr(dot + 1));
    message.set_default_model_filename("model." + message.backend());
  }
}

}  // namespace despina::config
