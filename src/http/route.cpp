#include "http/route.h"

#include <charconv>

namespace despina::http {
namespace {

using enum Route::Action;

bool skip(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  return true;
}

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%' && at + 2 < text.size()) {
      const char* digits = &text[at + 1];
      if (unsigned char code = 0; std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) {
        byte = code;
        at += 2;
      }
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::optional<Route::Action> model_action(std::string_view ending) {
  if (ending == "/infer") return infer;
  if (ending == "/ready") return model_ready;
  if (ending == "/config") return model_config;
  if (ending == "/stats") return statistics;
  if (ending.empty()) return model_metadata;
  return std::nullopt;
}

}  // namespace

std::optional<Route> find_route(std::string_view path) {
  if (path == "/v2") return Route{server_metadata};
  if (path == "/v2/health/live") return Route{live};
  if (path == "/v2/health/ready") return Route{ready};
  if (path == "/v2/models/stats") return Route{statistics};
  if (!skip(path, "/v2/models/")) return std::nullopt;

  const std::string_view model = take_segment(path);
  std::string_view version;
  if (skip(path, "/versions/")) {
    version = take_segment(path);
    if (version.empty() || version.find_first_not_of("0123456789") != std::string_view::npos) {
      return std::nullopt;
    }
  }
  const auto action = model_action(path);
  if (model.empty() || !action) return std::nullopt;
  return Route{*action, percent_decoded(model), version};
}

}  // namespace despina::http
