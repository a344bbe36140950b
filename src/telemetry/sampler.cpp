#include "telemetry/sampler.h"

#include <algorithm>
#include <ranges>

namespace despina::telemetry {

Sampler::Sampler(const TraceOptions& options) : options_(options), server_{.settings = options.settings} {}

std::optional<Sampler::Choice> Sampler::choose(std::string_view model, bool insist) {
  const auto own = models_.find(model);
  auto& [overrides, settings, requests] = own == models_.end() ? server_ : own->second;
  if (settings.level.is_off()) return std::nullopt;

  const bool is_due = settings.count != 0 && settings.rate != 0 && ++requests % settings.rate == 0;
  if (!is_due && !insist) return std::nullopt;
  const bool counted = is_due && settings.count != TraceSettings::unlimited;
  if (counted) {
    --settings.count;
    if (overrides.count) overrides.count = settings.count;
  }
  return Choice{settings, counted};
}

bool Sampler::is_on() const {
  const auto could_trace = [&](const Scope& scope) {
    // Once the count has run out, only a caller with a trace of its own can still insist.
    return !scope.settings.level.is_off() && (scope.settings.count != 0 || options_.collector);
  };
  return options_.has_destination() &&
         (could_trace(server_) || std::ranges::any_of(std::views::values(models_), could_trace));
}

const TraceSettings& Sampler::settings(std::string_view model) const {
  const auto own = models_.find(model);
  return own == models_.end() ? server_.settings : own->second.settings;
}

Result<> Sampler::change(std::string_view model, const TraceValues& changes) {
  const auto own = models_.find(model);
  TraceOverrides overrides = model.empty() ? server_.overrides : TraceOverrides{};
  if (own != models_.end()) overrides = own->second.overrides;
  TRY(overrides.change(changes));
  const Scope changed{overrides, overrides.over(model.empty() ? options_.settings : server_.settings)};
  TRY(check_usable(changed.settings, options_).transform_error(prefixed("invalid trace setting: ")));

  if (model.empty()) {
    server_ = changed;
    for (Scope& scope : std::views::values(models_)) {
      scope = {scope.overrides, scope.overrides.over(server_.settings)};
    }
  } else if (!overrides.empty()) {
    models_.insert_or_assign(std::string(model), changed);
  } else if (own != models_.end()) {
    models_.erase(own);
  }
  return {};
}

}  // namespace despina::telemetry
