#include "http/repository_routes.h"

#include <absl/strings/escaping.h>

#include "http/json_body.h"
#include "http/session.h"
#include "server/server.h"

namespace despina::http {
namespace {

using repository::Repository;
using server::Group;

/// Decodes a body, and does what it asks. It may block.
using Work = Result<Reply> (*)(Repository& repository, const std::string& model, const ClientJson& body);

Result<Reply> index(Repository& repository, const std::string& /*model*/, const ClientJson& body) {
  Json rows = Json::array();
  for (const auto& [name, version, state, reason] :
       TRY(repository.index(TRY(optional_member<bool>(body, "ready")).value_or(false)))) {
    Json& row = rows.emplace_back(Json{{"name", name}});
    if (!version.empty()) row["version"] = version;
    if (!state.empty()) row["state"] = state;
    if (!reason.empty()) row["reason"] = reason;
  }
  return json_reply(rows);
}

Result<Reply> load(Repository& repository, const std::string& model, const ClientJson& body) {
  repository::LoadRequest request{model};
  if (const auto parameters = TRY(optional_member<const ClientJson*>(body, "parameters"))) {
    for (const auto& [key, member] : (*parameters)->items()) {
      const std::string_view text = TRY(required_member<std::string_view>(**parameters, key));
      std::string value;
      if (!key.starts_with(repository::LoadRequest::file_prefix)) {
        value = text;
      } else if (!absl::Base64Unescape(text, &value)) {
        return fail(Code::invalid_argument, "Unable to parse '{}': it must be base64", key);
      }
      TRY(request.set_parameter(key, std::move(value)));
    }
  }
  TRY(repository.load(request));
  return Reply{};
}

Result<Reply> unload(Repository& repository, const std::string& model, const ClientJson& body) {
  const auto parameters = TRY(optional_member<const ClientJson*>(body, "parameters"));
  const bool with_steps =
      parameters && TRY(optional_member<bool>(**parameters, "unload_dependents")).value_or(false);
  TRY(repository.unload(model, with_steps));
  return Reply{};
}

Route in_background(std::string_view path, server::Purpose purpose, Repository& repository, Work work) {
  const auto handle = [&repository, purpose, work](const Call& call) {
    return repository.in_background(
        purpose.changes_server,
        [&repository, work, model = std::string(call.name), body = call.body,
         answer = call.session.reply_later()] mutable {
          answer(within_memory(
              [&] -> Result<Reply> { return work(repository, model, TRY(parse_json_object(body.view()))); }));
        },
        call.body.size());
  };
  return {"POST", path, purpose, handle};
}

}  // namespace

std::vector<Route> repository_routes(server::Server& server) {
  Repository& repository = server.repository();
  constexpr server::Purpose changing{Group::model_repository, /*changes_server=*/true};
  const auto [bytes, flag] = repository::largest_load(server.options().models);
  Route loading = in_background("/v2/repository/models/{name}/load", changing, repository, load);
  loading.body = body_up_to(bytes / 3 * 4, flag);  // As base64.
  return {in_background("/v2/repository/index", {Group::model_repository}, repository, index),
          std::move(loading),
          in_background("/v2/repository/models/{name}/unload", changing, repository, unload)};
}

}  // namespace despina::http
