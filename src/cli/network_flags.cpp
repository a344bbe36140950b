#include "cli/flag_actions.h"
#include "cli/flags.h"

namespace despina::cli {

std::vector<Flag> network_flags(Settings& settings) {
  server::AccessRules& access = settings.server.access;
  return {
      {"host", "ADDRESS", "Where to listen (127.0.0.1); 0.0.0.0 is every address", set_text(settings.host)},
      {"allow-host", "NAME", "A further Host name to accept on loopback; repeatable",
       add_to(access.allowed_hosts)},
      {"allow-origin", "ORIGIN", "A web origin whose pages may call; repeatable",
       add_to(access.allowed_origins)},
      {"allow-http", "BOOL", "Serve HTTP (true)", set(settings.http.enabled)},
      {"http-port", "N", "(8000); 0 picks a free port", set(settings.http.number, 0)},
      {"http-address", "ADDRESS", "(as --host)", set_text(settings.http.host)},
      {"reuse-http-port", "BOOL", "Share the port with other processes (false)", set(settings.http.reuse)},
      {"http-max-input-size", "BYTES", "Limit on input other than binary tensors (64 MiB)",
       set(settings.max_input_size, 1, std::numeric_limits<std::int32_t>::max())},
      {"allow-grpc", "BOOL", "Serve gRPC (true)", set(settings.grpc.enabled)},
      {"grpc-port", "N", "(8001)", set(settings.grpc.number, 0)},
      {"grpc-address", "ADDRESS", "(as --host)", set_text(settings.grpc.host)},
      {"reuse-grpc-port", "BOOL", "Share the port with other processes (false)", set(settings.grpc.reuse)},
      {"grpc-infer-response-compression-level", "LEVEL", "Any but none gzips responses (none)",
       choose(settings.compress_grpc_responses,
              {{"none", false}, {"low", true}, {"medium", true}, {"high", true}})},
  };
}

}  // namespace despina::cli
