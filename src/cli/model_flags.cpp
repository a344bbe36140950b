#include "cli/flag_actions.h"
#include "cli/flags.h"

namespace despina::cli {
namespace {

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

}  // namespace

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

}  // namespace despina::cli
