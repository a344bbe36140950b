#include <cstdio>
#include <latch>
#include <ranges>
#include <system_error>

#include <sys/resource.h>

#include "cli/commands.h"
#include "cli/option_rows.h"
#include "cli/pull.h"
#include "cli/stop_signal.h"
#include "grpc/service.h"
#include "http/services.h"

namespace despina::cli {
namespace {

using telemetry::Level;
using telemetry::Logger;

constexpr int max_network_threads = 16;

Result<> add_named_models(Settings& settings) {
  repository::Options& models = settings.server.models;
  for (const std::string_view argument : settings.arguments) {
    repository::add_path(models,
                         argument.starts_with("hf:") ? TRY(pull_to_cache(argument.substr(3))) : argument);
  }
  if (!models.repositories.empty() || !models.lone_models.empty()) return {};
  return fail(Code::invalid_argument,
              "--model-repository must be specified, or a model file, or hf:ORG/NAME");
}

/// Each connection takes one, and the usual soft limit is only 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Result<Logger> open_log(const Settings& settings) {
  std::shared_ptr<std::FILE> file(stderr, [](std::FILE*) {});
  if (!settings.log.file.empty()) {
    std::FILE* opened = std::fopen(settings.log.file.c_str(), "ae");
    if (opened == nullptr) {
      return fail(Code::invalid_argument, "--log-file: cannot open {}: {}", settings.log.file,
                  std::generic_category().message(errno));
    }
    file.reset(opened, std::fclose);
  }
  return Logger(settings.log, [file](std::string_view line) {
    std::fwrite(line.data(), 1, line.size(), file.get());
    std::fflush(file.get());
  });
}

/// Opens the ports, and gives the lines that announce them.
Result<std::vector<std::string>> listen(const Settings& settings, server::Server& server,
                                        net::Network& network) {
  std::vector<std::string> announcements;
  const auto open = [&](std::string_view name, std::string_view title, const Port& port,
                        const std::string& host, net::ProtocolFactory service) -> Result<> {
    if (!port.enabled) return {};
    const std::string address =
        TRY(network.listen({port.host.value_or(host), port.number, port.reuse}, std::move(service))
                .transform_error(prefixed(std::format("failed to start {} service: ", name))));
    server.log().write(Level::info, std::format("{} port is open at {}", name, address));
    announcements.push_back(std::format("Started {} at {}", title, address));
    return {};
  };
  TRY(open("GRPC", "GRPCInferenceService", settings.grpc, settings.host,
           grpc::kserve_service(server, settings.max_input_size, settings.grpc_options)));
  TRY(open("HTTP", "HTTPService", settings.http, settings.host,
           http::kserve_service(server, settings.max_input_size, settings.http_forwarding)));
  TRY(open("Metrics", "Metrics Service", settings.metrics, settings.http.host.value_or(settings.host),
           http::metrics_service(server)));
  return announcements;
}

/// In the rows of Triton's table, which scripts search for.
void log_model_states(const server::Server& server) {
  for (const auto& [model, version, state, reason] : server.repository().statuses()) {
    server.log().write(Level::info,
                       std::format("| {} | {} | {} |", model, version ? std::to_string(*version) : "-",
                                   state == repository::State::ready ? "READY" : "UNAVAILABLE: " + reason));
  }
}

Result<> run(const Settings& settings, server::Server& server, net::Network& network,
             const std::stop_token& stop) {
  // The ports open first, so that probes get an answer while the models load.
  const std::vector<std::string> announcements = TRY(listen(settings, server, network));
  const auto listed = server.load_models(stop);
  if (stop.stop_requested()) return {};
  log_model_states(server);
  if (settings.exit_on_error) {
    TRY(listed.transform_error(prefixed("creating server: ")));
    if (!server.repository().started_all()) {
      return fail(Code::internal, "creating server: Internal - failed to load all models");
    }
  } else if (!listed) {
    server.log().write(Level::error, listed.error().message);
  }
  // Scripts take these lines to mean that the models are in.
  for (const std::string& line : announcements) server.log().write(Level::info, line);

  std::latch stopped(1);
  const std::stop_callback on_stop(stop, [&] { stopped.count_down(); });
  stopped.wait();
  return {};
}

}  // namespace

Result<> serve(Settings settings) {
  TRY(check_exposure(settings));
  TRY(add_named_models(settings));
  allow_all_descriptors();
  Logger log = TRY(open_log(settings));
  const std::stop_token stop =
      watch_for_stop_signal(std::chrono::seconds(settings.exit_timeout_seconds), log);
  log.write(Level::info, std::format("despina {}, with a budget of {} cores", server::version(),
                                     settings.server.scheduling.cores));
  for (const std::string& notice : settings.notices) log.write(Level::warning, notice);
  log_option_rows(settings, log);

  server::Server server(settings.server, log);
  net::Network network(std::min(settings.server.scheduling.cores, max_network_threads), server, log);
  Result<> outcome = run(settings, server, network, stop);

  log.write(Level::info, "Waiting for in-flight requests to complete.");
  // The other half of the time is for the requests in hand.
  server.begin_shutdown(Clock::now() + Duration(std::chrono::seconds(settings.exit_timeout_seconds)) / 2);
  network.drain();
  log.write(Level::info, "All models are stopped, unloading models");
  server.unload_models();  // Runs whose clients have left still answer through the network's loops.
  return outcome;
}

}  // namespace despina::cli
