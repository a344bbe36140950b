#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "telemetry/trace_settings.h"

namespace despina::telemetry {

/// Decides which requests are traced. The server's settings lie over the command line's, and a model's over
/// the server's. A model with any setting of its own counts its requests and its traces by itself.
///
/// It has no lock: calls must not overlap. An empty `model` means the server.
class Sampler {
 public:
  /// `options` must outlive it.
  explicit Sampler(const TraceOptions& options);

  struct Choice {
    TraceSettings settings;  ///< As they stand after the choice.
    bool counted = false;    ///< It used up one of a limited count.
  };

  /// Counts one request. With `insist`, it is traced whatever the rate and the count say.
  std::optional<Choice> choose(std::string_view model, bool insist);

  /// Whether any request could be chosen.
  bool is_on() const;

  const TraceSettings& settings(std::string_view model) const;

  /// Applies all of `changes` or none. Whatever they touch begins again to count its requests.
  Result<> change(std::string_view model, const TraceValues& changes);

 private:
  struct Scope {
    TraceOverrides overrides;
    TraceSettings settings;
    std::uint64_t requests = 0;
  };

  const TraceOptions& options_;
  Scope server_;
  std::map<std::string, Scope, std::less<>> models_;
};

}  // namespace despina::telemetry
