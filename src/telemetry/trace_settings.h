#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/result.h"
#include "telemetry/trace_options.h"

namespace despina::telemetry {

/// Trace settings as clients of either protocol write them. In a change, an empty list clears the setting.
using TraceValues = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// The settings that were given for the server or for one model. The others are inherited.
struct TraceOverrides {
  std::optional<TraceLevel> level;
  std::optional<std::uint32_t> rate;
  std::optional<std::int32_t> count;
  std::optional<std::uint32_t> log_frequency;

  /// Passes over unknown names. A failure may leave some of the changes made.
  Result<> change(const TraceValues& changes);

  TraceSettings over(const TraceSettings& inherited) const;
  bool empty() const { return !level && !rate && !count && !log_frequency; }
};

/// Fails if `settings` ask for traces and none could come of them.
Result<> check_usable(const TraceSettings& settings, const TraceOptions& options);

TraceValues describe(const TraceSettings& settings, const TraceOptions& options);

}  // namespace despina::telemetry
