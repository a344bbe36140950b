#include "cli/flag_actions.h"
#include "cli/flags.h"

namespace despina::cli {
namespace {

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

}  // namespace

std::vector<Flag> telemetry_flags(Settings& settings) {
  using enum telemetry::LogOptions::Format;
  return {
      {"allow-metrics", "BOOL", "Serve /metrics (true)", set(settings.metrics.enabled)},
      {"metrics-port", "N", "(8002)", set(settings.metrics.number, 0)},
      {"metrics-address", "ADDRESS", "(as HTTP)", set_text(settings.metrics.host)},
      {"allow-cpu-metrics", "BOOL", "Report the machine's CPU and memory (true)",
       set(settings.server.metrics.machine_gauges)},
      {"metrics-interval-ms", "N", "Shortest time over which CPU use is averaged (2000)",
       set_milliseconds(settings.server.metrics.interval)},
      {"log-verbose", "N", "Above 0, log every request (0)", set_verbosity(settings.log.verbose)},
      {"log-info", "BOOL", "(true)", set(settings.log.info)},
      {"log-warning", "BOOL", "(true)", set(settings.log.warning)},
      {"log-error", "BOOL", "(true)", set(settings.log.error)},
      {"log-format", "FORMAT", "default, ISO8601 or json",
       choose(settings.log.format, {{"default", standard}, {"ISO8601", iso8601}, {"json", json}})},
      {"log-file", "FILE", "Append the log here instead of standard error", set_text(settings.log.file)},
  };
}

}  // namespace despina::cli
