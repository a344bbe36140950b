#include "cli/trace_config.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/files.h"
#include "base/percent.h"
#include "cli/flag_actions.h"
#include "telemetry/trace_file.h"
#include "telemetry/trace_settings.h"
#include "telemetry/url.h"

namespace despina::cli {
namespace {

using telemetry::CollectorOptions;
using telemetry::NamedTexts;
using telemetry::TraceLevel;
using telemetry::TraceOptions;

constexpr std::size_t max_spans = 1 << 24;

/// Levels add up, but one OFF wins over all.
Action add_level(TraceLevel& level) {
  enum class Word { off, timestamps, tensors };
  return [&level, is_off = false](std::string_view text) mutable -> Result<> {
    using enum Word;
    Word word{};
    TRY(choose(word, {{"OFF", off},
                      {"TIMESTAMPS", timestamps},
                      {"TENSORS", tensors},
                      {"MIN", timestamps},
                      {"MAX", timestamps},
                      {"true", timestamps},
                      {"on", timestamps},
                      {"false", off}})(text));
    is_off |= word == off;
    (word == tensors ? level.tensors : level.timestamps) = true;
    if (is_off) level = {};
    return {};
  };
}

/// For OpenTelemetry's lists: NAME=VALUE between commas, with the values percent-encoded.
Action add_encoded_settings(NamedTexts& list) {
  return [&list](std::string_view text) -> Result<> {
    for (const auto part : std::views::split(text, ',')) {
      if (trim(std::string_view(part)).empty()) continue;
      const auto setting = split_setting(std::string_view(part));
      // The text is not quoted, since a header may be a secret.
      if (!setting) return fail(Code::invalid_argument, "an entry is not like NAME=VALUE");
      list.emplace_back(trim(setting->first), percent_decoded(trim(setting->second)));
    }
    return {};
  };
}

Result<> read_variables(CollectorOptions& collector, const Environment& environment) {
  // Of two that set one thing, the later is the more specific.
  const std::pair<const char*, Action> variables[] = {
      {"OTEL_BSP_MAX_QUEUE_SIZE", set(collector.max_queued_spans, 1, max_spans)},
      {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", set(collector.max_batch_spans, 1, max_spans)},
      {"OTEL_BSP_SCHEDULE_DELAY", set(collector.delay_ms, 0)},
      {"OTEL_EXPORTER_OTLP_ENDPOINT", just([&](std::string_view base) {
         collector.url = std::format("{}{}v1/traces", base, base.ends_with('/') ? "" : "/");
       })},
      {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", set_text(collector.url)},
      {"OTEL_EXPORTER_OTLP_HEADERS", add_encoded_settings(collector.headers)},
      {"OTEL_EXPORTER_OTLP_TRACES_HEADERS", add_encoded_settings(collector.headers)},
      {"OTEL_EXPORTER_OTLP_CERTIFICATE", set_text(collector.certificates)},
      {"OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", set_text(collector.certificates)},
      {"OTEL_RESOURCE_ATTRIBUTES", add_encoded_settings(collector.resource)},
      {"OTEL_SERVICE_NAME",
       just([&](std::string_view name) { collector.resource.emplace_back("service.name", name); })}};
  for (const auto& [name, apply] : variables) {
    const char* found = environment(name);
    const std::string_view value = trim(found == nullptr ? "" : found);
    if (!value.empty()) TRY(apply(value).transform_error(prefixed(std::format("{}: ", name))));
  }
  const auto breaks_line = [](const auto& header) {
    return (header.first + header.second).find_first_of("\r\n") != std::string::npos;
  };
  if (std::ranges::any_of(collector.headers, breaks_line)) {
    return fail(Code::invalid_argument, "OTEL_EXPORTER_OTLP_HEADERS: a header holds a line end");
  }
  return {};
}

Result<> check_collector(const CollectorOptions& collector) {
  constexpr std::size_t max_certificates_size = 16 << 20;
  const telemetry::Url url = TRY(
      telemetry::parse_url(collector.url).transform_error(prefixed("--trace-config opentelemetry,url: ")));
  if (!url.secure || collector.certificates.empty()) return {};
  TRY(read_file(collector.certificates, max_certificates_size)
          .transform_error(prefixed("OTEL_EXPORTER_OTLP_CERTIFICATE: ")));
  return {};
}

NamedTexts settings_that_count(const TraceFlags& flags) {
  NamedTexts settings = flags.config;
  for (const auto& setting : flags.deprecated) {
    if (!std::ranges::contains(std::views::keys(flags.config), setting.first)) settings.push_back(setting);
  }
  return settings;
}

Result<bool> wants_collector(const NamedTexts& settings) {
  bool wanted = false;
  const Action set_mode = choose(wanted, {{"triton", false}, {"opentelemetry", true}});
  for (const auto& [name, value] : settings) {
    if (name == "mode") TRY(set_mode(value).transform_error(prefixed("--trace-config mode: ")));
  }
  return wanted;
}

}  // namespace

Result<std::pair<std::string, std::string>> split_setting(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    return fail(Code::invalid_argument, "'{}' is not like NAME=VALUE", text);
  }
  return std::pair<std::string, std::string>(text.substr(0, equals), text.substr(equals + 1));
}

Action add_setting(NamedTexts& list) {
  return [&list](std::string_view text) -> Result<> {
    list.push_back(TRY(split_setting(text)));
    return {};
  };
}

Result<TraceOptions> read_trace_options(const TraceFlags& flags, const Environment& environment,
                                        std::vector<std::string>& notices) {
  const NamedTexts settings = settings_that_count(flags);
  const bool uses_collector = TRY(wants_collector(settings));
  CollectorOptions collector;
  if (uses_collector) TRY(read_variables(collector, environment));

  TraceOptions options{.allow_updates = !settings.empty()};
  const std::map<std::string_view, Action> actions{
      {"level", add_level(options.settings.level)},
      {"rate", set(options.settings.rate, 0)},
      {"count", set(options.settings.count, telemetry::TraceSettings::unlimited)},
      {"triton,file", set_text(options.file)},
      {"triton,log-frequency", set(options.settings.log_frequency, 0)},
      {"opentelemetry,url", set_text(collector.url)},
      {"opentelemetry,resource", add_setting(collector.resource)},
      {"opentelemetry,bsp_max_queue_size", set(collector.max_queued_spans, 1, max_spans)},
      {"opentelemetry,bsp_max_export_batch_size", set(collector.max_batch_spans, 1, max_spans)},
      {"opentelemetry,bsp_schedule_delay", set(collector.delay_ms, 0)}};
  for (const auto& [name, value] : settings) {
    if (name == "mode") continue;
    const auto action = actions.find(name);
    if (action == actions.end()) {
      notices.push_back(std::format("--trace-config {} is ignored: there is no such setting", name));
    } else if (name.starts_with(uses_collector ? "triton," : "opentelemetry,")) {
      notices.push_back(std::format("--trace-config {} is ignored: it is for the other mode", name));
    } else {
      TRY(action->second(value).transform_error(prefixed(std::format("--trace-config {}: ", name))));
    }
  }

  if (uses_collector) {
    TRY(check_collector(collector));
    options.collector = std::move(collector);
  } else if (!options.file.empty()) {
    TRY(telemetry::check_trace_file(options.file).transform_error(prefixed("--trace-config triton,file: ")));
  }
  if (const Result<> usable = check_usable(options.settings, options); !usable) {
    notices.push_back("nothing is traced: " + usable.error().message);
  }
  return options;
}

}  // namespace despina::cli
