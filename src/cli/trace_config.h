#pragma once

#include "cli/flag_parser.h"
#include "telemetry/trace_options.h"

namespace despina::cli {

/// The tracing flags as they were typed, such as {"triton,file", "trace.json"}. Which of them count is known
/// only when all have been read.
struct TraceFlags {
  telemetry::NamedTexts config;
  telemetry::NamedTexts deprecated;  ///< By the same names.
};

/// `--trace-config` wins over the deprecated flags, and both over OpenTelemetry's variables.
/// Adds to `notices` what will have no effect.
Result<telemetry::TraceOptions> read_trace_options(const TraceFlags& flags, const Environment& environment,
                                                   std::vector<std::string>& notices);

/// Splits NAME=VALUE at its first equals sign.
Result<std::pair<std::string, std::string>> split_setting(std::string_view text);

/// For a flag that repeats, with a NAME=VALUE each time.
Flag::Action add_setting(telemetry::NamedTexts& list);

}  // namespace despina::cli
