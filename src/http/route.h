#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace despina::http {

struct Route {
  enum class Action {
    live,
    ready,
    server_metadata,
    model_ready,
    model_metadata,
    model_config,
    statistics,
    infer
  };

  Action action{};
  std::string model;         ///< Percent-decoded. Empty where the route names none.
  std::string_view version;  ///< Digits, or empty. Points into the path.

  std::string_view method() const { return action == Action::infer ? "POST" : "GET"; }
};

/// The KServe route that the whole of `path` names.
std::optional<Route> find_route(std::string_view path);

}  // namespace despina::http
