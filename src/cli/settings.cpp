#include "cli/settings.h"

#include <limits>
#include <map>
#include <ranges>

#include "base/container_limits.h"
#include "base/text.h"
#include "cli/inert_flags.h"
#include "cli/installation.h"

namespace despina::cli {
namespace {

using Action = Flag::Action;

Action set(bool& target) {
  return [&target](std::string_view text) -> Result<> {
    target = TRY(parse_boolean(text));
    return {};
  };
}

template <std::integral T>
Action set(T& target, std::type_identity_t<T> least,
           std::type_identity_t<T> most = std::numeric_limits<T>::max()) {
  return [&target, least, most](std::string_view text) -> Result<> {
    const std::optional<T> number = parse_number<T>(text);
    if (!number || *number < least || *number > most) {
      return fail(Code::invalid_argument, "'{}' is not a whole number from {} to {}", text, least, most);
    }
    target = *number;
    return {};
  };
}

/// For an action that cannot fail.
Action just(std::function<void(std::string_view)> action) {
  return [action = std::move(action)](std::string_view text) -> Result<> {
    action(text);
    return {};
  };
}

Action set_text(auto& target) {
  return just([&target](std::string_view text) { target = text; });
}

Action add_to(auto& list) {
  return just([&list](std::string_view text) { list.emplace_back(text); });
}

template <class T>
Action choose(T& target, std::vector<std::pair<std::string_view, T>> choices) {
  return [&target, choices = std::move(choices)](std::string_view text) -> Result<> {
    for (const auto& [word, value] : choices) {
      if (!equal_ignoring_case(text, word)) continue;
      target = value;
      return {};
    }
    return fail(Code::invalid_argument, "'{}' is not one of {}", text, join(std::views::keys(choices), ", "));
  };
}

Action add_backend_setting(std::map<std::string, repository::Settings>& settings) {
  return [&settings](std::string_view text) -> Result<> {
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) {
      return fail(Code::invalid_argument, "'{}' is not [BACKEND,]KEY=VALUE", text);
    }
    std::string_view key = text.substr(0, equals);
    std::string backend;
    if (const std::size_t comma = key.find(','); comma != std::string_view::npos) {
      backend = key.substr(0, comma);
      key.remove_prefix(comma + 1);
    }
    settings[backend][std::string(key)] = text.substr(equals + 1);
    return {};
  };
}

Action set_verbosity(bool& verbose) {
  return [&verbose](std::string_view text) -> Result<> {
    const std::optional<int> level = parse_number<int>(text);
    verbose = level ? *level > 0 : TRY(parse_boolean(text));
    return {};
  };
}

Action set_milliseconds(Duration& target) {
  return [&target](std::string_view text) -> Result<> {
    const double count = parse_number<double>(text).value_or(-1);
    if (!(count >= 0 && count < 1e12)) {
      return fail(Code::invalid_argument, "'{}' is not a time in milliseconds", text);
    }
    target = std::chrono::milliseconds(static_cast<std::int64_t>(count));
    return {};
  };
}

std::vector<Flag> model_flags(Settings& settings) {
  repository::Options& models = settings.server.models;
  return {
      {"model-repository", "DIR", "A folder of models; repeatable", add_to(models.repositories)},
      {"model-store", "DIR", "", add_to(models.repositories)},
      {"model-config-name", "NAME", "Prefer configs/NAME.pbtxt to config.pbtxt",
       set_text(models.reading.config_name)},
      {"disable-auto-complete-config", "", "Do not complete configs from model files",
       just([&](std::string_view) { models.auto_complete = false; })},
      {"strict-model-config", "BOOL", "",
       [&](std::string_view text) -> Result<> {
         if (TRY(parse_boolean(text))) models.auto_complete = false;
         return {};
       }},
      {"cpu-fallback", "", "Run KIND_GPU models on the CPU",
       just([&](std::string_view) { models.reading.cpu_fallback = true; })},
      {"backend-config", "[BACKEND,]KEY=VALUE", "A setting for one engine, or all; repeatable",
       add_backend_setting(models.backend_settings)},
      {"backend-directory", "DIR", "Look for engines here first", add_to(models.engine_folders)},
      {"engine-cache", "DIR", "Where optimised models are kept (~/.cache/despina/engines)",
       set_text(models.cache_folder)},
      {"engine-cache-size", "BYTES", "The most that each engine keeps there (20 GiB)",
       set(models.cache_limit, 0)},
      {"model-load-thread-count", "N", "Models that load at once (4)", set(models.load_threads, 1, 1024)},
      {"threads", "N", "Cores that all models share (those the process may use)",
       set(settings.server.cores, 1, 4096)},
      {"memory-limit", "BYTES", "Bounds queues and runs (the container's or the machine's)",
       set(models.memory_limit, 1 << 20)},
      {"exit-on-error", "BOOL", "Exit if a model fails to load (true)", set(settings.exit_on_error)},
      {"strict-readiness", "BOOL", "Ready only if every model is (true)",
       set(settings.server.strict_readiness)},
      {"exit-timeout-secs", "N", "Time to finish requests after SIGTERM (30)",
       set(settings.exit_timeout_seconds, 0)},
      {"id", "NAME", "The name in the server's metadata (triton)", set_text(settings.server.name)},
  };
}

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

std::vector<Flag> telemetry_flags(Settings& settings) {
  using enum telemetry::LogOptions::Format;
  return {
      {"allow-metrics", "BOOL", "Serve /metrics (true)", set(settings.metrics.enabled)},
      {"metrics-port", "N", "(8002)", set(settings.metrics.number, 0)},
      {"metrics-address", "ADDRESS", "(as HTTP)", set_text(settings.metrics.host)},
      {"allow-cpu-metrics", "BOOL", "Report the machine's CPU and memory (true)",
       set(settings.server.cpu_metrics)},
      {"metrics-interval-ms", "N", "Shortest time over which CPU use is averaged (2000)",
       set_milliseconds(settings.server.metrics_interval)},
      {"log-verbose", "N", "Above 0, log every request (0)", set_verbosity(settings.log.verbose)},
      {"log-info", "BOOL", "(true)", set(settings.log.info)},
      {"log-warning", "BOOL", "(true)", set(settings.log.warning)},
      {"log-error", "BOOL", "(true)", set(settings.log.error)},
      {"log-format", "FORMAT", "default, ISO8601 or json",
       choose(settings.log.format, {{"default", standard}, {"ISO8601", iso8601}, {"json", json}})},
      {"log-file", "FILE", "Append the log here instead of standard error", set_text(settings.log_file)},
  };
}

std::vector<Flag> flags_for(Settings& settings) {
  std::vector<Flag> flags = model_flags(settings);
  flags.append_range(network_flags(settings));
  flags.append_range(telemetry_flags(settings));
  flags.append_range(inert_flags(settings.notices));
  flags.push_back({"help", "", "Show this", just([&](std::string_view) { settings.wants_help = true; })});
  return flags;
}

}  // namespace

Result<Settings> parse_settings(std::vector<std::string> arguments, const Environment& environment) {
  Settings settings;
  repository::Options& models = settings.server.models;
  settings.server.cores = usable_cores();
  if (const auto cache = user_cache_folder()) models.cache_folder = *cache / "engines";
  settings.arguments = TRY(parse_flags(flags_for(settings), std::move(arguments), environment));
  models.engine_folders.push_back(library_folder());
  return settings;
}

std::string describe_settings() {
  Settings unused;
  return describe_flags(flags_for(unused));
}

}  // namespace despina::cli
