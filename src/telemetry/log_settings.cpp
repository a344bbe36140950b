#include "telemetry/log_settings.h"

#include <algorithm>
#include <array>

namespace despina::telemetry {
namespace {

constexpr std::array<std::string_view, 3> format_names{"default", "ISO8601", "json"};

template <class T>
Result<T> as(std::string_view kind, std::string_view name, const LogValue& value) {
  if (const T* found = std::get_if<T>(&value)) return *found;
  return fail(Code::invalid_argument, "expect {} for '{}'", kind, name);
}

Result<LogOptions::Format> parse_format(std::string_view text) {
  const auto* const found = std::ranges::find(format_names, text);
  if (found != format_names.end()) return static_cast<LogOptions::Format>(found - format_names.begin());
  return fail(Code::invalid_argument,
              "invalid argument for log_format, got: {}; use default, ISO8601 or json", text);
}

Result<> change(LogOptions& options, std::string_view name, const LogValue& value) {
  if (name == "log_file") {
    return fail(Code::unsupported, "log file location can not be updated by a client; use --log-file");
  }
  if (name == "log_info") options.info = TRY(as<bool>("boolean", name, value));
  if (name == "log_warning") options.warning = TRY(as<bool>("boolean", name, value));
  if (name == "log_error") options.error = TRY(as<bool>("boolean", name, value));
  if (name == "log_verbose_level") options.verbosity = TRY(as<std::uint32_t>("uint32", name, value));
  if (name == "log_format") options.format = TRY(parse_format(TRY(as<std::string>("string", name, value))));
  return {};
}

}  // namespace

Result<LogSettings> update_log_settings(Logger& log, const LogSettings& changes) {
  LogSettings settings;
  TRY(log.change_options([&](LogOptions& options) -> Result<> {
    if (!changes.empty() && !options.allow_updates) {
      return fail(Code::permission_denied,
                  "log settings are read-only; start the server with --allow-log-settings=true");
    }
    for (const auto& [name, value] : changes) TRY(change(options, name, value));
    settings = {{"log_file", options.file},
                {"log_info", options.info},
                {"log_warning", options.warning},
                {"log_error", options.error},
                {"log_verbose_level", options.verbosity},
                {"log_format", std::string(format_names[std::to_underlying(options.format)])}};
    return {};
  }));
  return settings;
}

}  // namespace despina::telemetry
