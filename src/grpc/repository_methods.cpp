#include "grpc/repository_methods.h"

#include "config/problems.h"
#include "grpc/inference_service.pb.h"
#include "grpc/unary.h"
#include "grpc/wire_text.h"
#include "server/server.h"

namespace despina::grpc {
namespace {

using namespace inference;
using repository::Repository;
using server::Group;

Result<> index(Repository& repository, RepositoryIndexRequest& in, RepositoryIndexResponse& out) {
  for (const auto& [name, version, state, reason] : TRY(repository.index(in.ready()))) {
    RepositoryIndexResponse::ModelIndex& row = *out.add_models();
    row.set_name(config::as_one_line(name));  // A folder's name need not be UTF-8, but a message's must.
    row.set_version(version);
    row.set_state(state);
    row.set_reason(as_utf8(reason));
  }
  return {};
}

Result<> load(Repository& repository, RepositoryModelLoadRequest& in, RepositoryModelLoadResponse& /*out*/) {
  repository::LoadRequest request{in.model_name()};
  for (auto& [key, value] : *in.mutable_parameters()) {
    const bool is_file = key.starts_with(repository::LoadRequest::file_prefix);
    const bool has_its_type = is_file ? value.has_bytes_param() : value.has_string_param();
    TRY(request.set_parameter(
        key, std::move(is_file ? *value.mutable_bytes_param() : *value.mutable_string_param())));
    if (!has_its_type) {
      return fail(Code::invalid_argument, "invalid value type for load parameter '{}', expected {}", key,
                  is_file ? "bytes_param" : "string_param");
    }
  }
  return repository.load(request);
}

Result<> unload(Repository& repository, RepositoryModelUnloadRequest& in,
                RepositoryModelUnloadResponse& /*out*/) {
  const auto dependents = in.parameters().find("unload_dependents");
  const bool is_given = dependents != in.parameters().end();
  if (is_given && !dependents->second.has_bool_param()) {
    return fail(Code::invalid_argument, "invalid value type for 'unload_dependents', expected bool_param");
  }
  return repository.unload(in.model_name(), is_given && dependents->second.bool_param());
}

/// Even the parsing is left to another thread, as a message may hold a whole model.
template <class In, class Out>
Method in_background(std::string_view rpc, server::Purpose purpose, Repository& repository,
                     Result<> (*work)(Repository&, In&, Out&)) {
  const auto respond = [&repository, work](Message message) -> Result<net::SendQueue> {
    In request;
    Out response;
    TRY(parse(std::exchange(message, {}), request));
    if (!request.repository_name().empty()) {
      return fail(Code::unsupported, "'repository_name' specification is not supported; leave it empty");
    }
    TRY(work(repository, request, response));
    return serialize(response);
  };
  return unary_method(rpc, purpose,
                      [&repository, purpose, respond](Message message, const Stream&, auto answer) {
                        const std::size_t bytes = message.fields.size();
                        return repository.in_background(
                            purpose.changes_server,
                            [respond, message = std::move(message), answer = std::move(answer)] mutable {
                              answer(within_memory([&] { return respond(std::move(message)); }));
                            },
                            bytes);
                      });
}

}  // namespace

std::vector<Method> repository_methods(server::Server& server) {
  Repository& repository = server.repository();
  constexpr server::Purpose changing{Group::model_repository, /*changes_server=*/true};
  Method loading = in_background("RepositoryModelLoad", changing, repository, load);
  const std::size_t limit = repository::largest_load(server.options().models).bytes;
  loading.requests = {limit, limit};
  return {in_background("RepositoryIndex", {Group::model_repository}, repository, index), std::move(loading),
          in_background("RepositoryModelUnload", changing, repository, unload)};
}

}  // namespace despina::grpc
