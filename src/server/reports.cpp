#include "server/reports.h"

namespace despina::server {

using repository::ModelPtr;

Result<std::vector<telemetry::ModelReport>> statistics(const Server& server, ModelRef model) {
  const std::optional<std::int64_t> version = TRY(parse_version(model.version));
  const std::vector<ModelPtr> ready = server.repository().ready_versions(model.name);
  std::vector<telemetry::ModelReport> reports;
  for (const ModelPtr& each : ready) {
    if (!model.name.empty() && version && each->version() != *version) continue;
    reports.push_back(
        {each->config().name, each->version(), each->config().metric_tags, each->stats()->snapshot()});
  }
  if (model.name.empty() || !reports.empty()) return reports;
  if (ready.empty()) return fail(Code::invalid_argument, "requested model '{}' is not available", model.name);
  return fail(Code::invalid_argument, "requested model version is not available for model '{}'", model.name);
}

std::string metrics_page(Server& server) {
  return telemetry::metrics_page(*statistics(server, {}), server.options().metrics.machine_gauges
                                                              ? std::optional(server.machine().read())
                                                              : std::nullopt);
}

}  // namespace despina::server
