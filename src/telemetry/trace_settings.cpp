#include "telemetry/trace_settings.h"

#include <limits>

#include "base/text.h"

namespace despina::telemetry {
namespace {

using Texts = std::vector<std::string>;

Result<std::optional<TraceLevel>> parse_level(const Texts& words) {
  if (words.empty()) return std::nullopt;
  TraceLevel level;
  for (const std::string& word : words) {
    if (word == "TIMESTAMPS") {
      level.timestamps = true;
    } else if (word == "TENSORS") {
      level.tensors = true;
    } else if (word != "OFF") {
      return fail(Code::invalid_argument, "trace level '{}' is not OFF, TIMESTAMPS or TENSORS", word);
    } else if (words.size() > 1) {
      return fail(Code::invalid_argument, "Expect only one trace level if 'OFF' is specified");
    }
  }
  return level;
}

template <class Number>
Result<std::optional<Number>> parse_one(std::string_view name, const Texts& texts, Number least) {
  if (texts.empty()) return std::nullopt;
  if (texts.size() > 1) return fail(Code::invalid_argument, "expect only 1 value for '{}'", name);
  const std::optional<Number> number = parse_number<Number>(trim(texts.front()));
  if (number >= least) return number;
  return fail(Code::invalid_argument, "Unable to parse '{}', got: {}; give a whole number from {} to {}",
              name, texts.front(), least, std::numeric_limits<Number>::max());
}

Texts names_of(TraceLevel level) {
  Texts names;
  if (level.is_off()) names.emplace_back("OFF");
  if (level.timestamps) names.emplace_back("TIMESTAMPS");
  if (level.tensors) names.emplace_back("TENSORS");
  return names;
}

Texts one(auto number) { return {std::to_string(number)}; }

}  // namespace

Result<> TraceOverrides::change(const TraceValues& changes) {
  for (const auto& [name, texts] : changes) {
    if (name == "trace_file") {
      return fail(Code::unsupported,
                  "trace file location can not be updated by a client; use --trace-config");
    }
    if (name == "trace_level") level = TRY(parse_level(texts));
    if (name == "trace_rate") rate = TRY(parse_one(name, texts, 0U));
    if (name == "trace_count") count = TRY(parse_one(name, texts, TraceSettings::unlimited));
    if (name == "log_frequency") log_frequency = TRY(parse_one(name, texts, 0U));
  }
  return {};
}

TraceSettings TraceOverrides::over(const TraceSettings& inherited) const {
  return {level.value_or(inherited.level), rate.value_or(inherited.rate), count.value_or(inherited.count),
          log_frequency.value_or(inherited.log_frequency)};
}

Result<> check_usable(const TraceSettings& settings, const TraceOptions& options) {
  if (settings.level.is_off()) return {};
  if (settings.rate == 0) return fail(Code::invalid_argument, "the sample rate must be non-zero");
  if (options.has_destination()) return {};
  return fail(Code::invalid_argument,
              "the trace file name is not given; start the server with --trace-config triton,file=PATH");
}

TraceValues describe(const TraceSettings& settings, const TraceOptions& options) {
  TraceValues values{{"trace_level", names_of(settings.level)},
                     {"trace_rate", one(settings.rate)},
                     {"trace_count", one(settings.count)}};
  if (!options.collector) {
    values.append_range(TraceValues{{"log_frequency", one(settings.log_frequency)},
                                    {"trace_file", {options.file}},
                                    {"trace_mode", {"triton"}}});
    return values;
  }
  const CollectorOptions& collector = *options.collector;
  Texts resource;
  for (const auto& [name, value] : collector.resource) resource.push_back(std::format("{}={}", name, value));
  values.append_range(TraceValues{{"trace_mode", {"opentelemetry"}},
                                  {"url", {collector.url}},
                                  {"bsp_max_export_batch_size", one(collector.max_batch_spans)},
                                  {"bsp_schedule_delay", one(collector.delay_ms)},
                                  {"bsp_max_queue_size", one(collector.max_queued_spans)}});
  if (!resource.empty()) values.emplace_back("resource", std::move(resource));
  return values;
}

}  // namespace despina::telemetry
