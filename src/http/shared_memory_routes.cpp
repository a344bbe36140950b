#include "http/shared_memory_routes.h"

#include "http/json_body.h"
#include "server/server.h"

namespace despina::http {
namespace {

using server::Server;
using Kind = server::SharedMemory::Kind;

template <Kind Of>
Result<Reply> status(Server& server, const Call& call) {
  Json list = Json::array();
  for (const auto& [name, key, offset, byte_size] : TRY(server.shared_memory().status(Of, call.name))) {
    list.push_back({{"name", name}, {"key", key}, {"offset", offset}, {"byte_size", byte_size}});
  }
  return json_reply(list);
}

template <Kind Of>
Result<Reply> add(Server& server, const Call& call) {
  server::Region region{.name = std::string(call.name)};
  if (Of == Kind::system && server.options().allow_shared_memory) {  // Else it is refused whatever it says.
    const ClientJson body = TRY(parse_json_object(call.body.view()));
    region.key = TRY(required_member<std::string_view>(body, "key"));
    region.offset = TRY(optional_member<std::uint64_t>(body, "offset")).value_or(0);
    region.byte_size = TRY(required_member<std::uint64_t>(body, "byte_size"));
  }
  TRY(server.shared_memory().add(Of, std::move(region)));
  return Reply{};
}

template <Kind Of>
Result<Reply> remove(Server& server, const Call& call) {
  TRY(server.shared_memory().remove(Of, call.name));
  return Reply{};
}

}  // namespace

std::vector<Route> shared_memory_routes(Server& server) {
  using enum Kind;
  const server::Purpose reads{server::Group::shared_memory};
  const server::Purpose changes{server::Group::shared_memory, /*changes_server=*/true};
  return {
      {"GET", "/v2/systemsharedmemory/status", reads, at_once(server, status<system>)},
      {"GET", "/v2/systemsharedmemory/region/{name}/status", reads, at_once(server, status<system>)},
      {"POST", "/v2/systemsharedmemory/region/{name}/register", changes, at_once(server, add<system>)},
      {"POST", "/v2/systemsharedmemory/unregister", changes, at_once(server, remove<system>)},
      {"POST", "/v2/systemsharedmemory/region/{name}/unregister", changes, at_once(server, remove<system>)},
      {"GET", "/v2/cudasharedmemory/status", reads, at_once(server, status<cuda>)},
      {"GET", "/v2/cudasharedmemory/region/{name}/status", reads, at_once(server, status<cuda>)},
      {"POST", "/v2/cudasharedmemory/region/{name}/register", changes, at_once(server, add<cuda>)},
      {"POST", "/v2/cudasharedmemory/unregister", changes, at_once(server, remove<cuda>)},
      {"POST", "/v2/cudasharedmemory/region/{name}/unregister", changes, at_once(server, remove<cuda>)},
  };
}

}  // namespace despina::http
