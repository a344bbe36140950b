#include "server/server.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace despina::server {
namespace {

using repository::ModelPtr;

std::vector<TensorSpec> as_clients_see(const std::vector<config::TensorConfig>& tensors, bool batched) {
  std::vector<TensorSpec> specs;
  for (const config::TensorConfig& tensor : tensors) {
    Shape& shape = specs.emplace_back(tensor.name, tensor.type, tensor.dims).shape;
    if (batched) shape.insert(shape.begin(), any_size);
  }
  return specs;
}

auto addressee(const RequestPtr& request) { return std::tie(request->model, request->version); }

}  // namespace

std::string_view version() { return DESPINA_VERSION; }

std::span<const std::string_view> extensions() {
  static constexpr std::array<std::string_view, 5> names{"classification", "model_configuration",
                                                         "binary_tensor_data", "parameters", "statistics"};
  return names;
}

Server::Server(Options options, const telemetry::Logger& log)
    : options_(std::move(options)),
      log_(log),
      machine_(options_.metrics_interval),
      executor_(options_.cores),
      repository_(options_.models, executor_, {log, *this}) {}

Result<> Server::load_models(const std::stop_token& stop) {
  TRY(repository_.load_all(stop));
  loaded_ = true;
  return {};
}

void Server::submit(std::span<RequestPtr> requests, CallerThread thread) {
  if (!std::ranges::is_sorted(requests, {}, addressee)) std::ranges::stable_sort(requests, {}, addressee);
  while (!requests.empty()) {
    const auto group_end = std::ranges::upper_bound(requests, addressee(requests.front()), {}, addressee);
    const std::span group(requests.begin(), group_end);
    requests = requests.subspan(group.size());
    if (const auto model = repository_.find(group.front()->model, group.front()->version)) {
      (*model)->submit(group, thread);
    } else {
      for (RequestPtr& request : group) refuse(*request, model.error());
    }
  }
}

bool Server::is_ready() const {
  return loaded_ && !shutting_down_ && (!options_.strict_readiness || repository_.all_ready());
}

Result<ModelPtr> Server::find(ModelRef model) const {
  return repository_.find(model.name, TRY(parse_version(model.version)));
}

Result<ModelMetadata> Server::metadata(ModelRef model) const {
  const ModelPtr found = TRY(find(model));
  const config::ModelConfig& config = found->config();
  const bool batched = config.max_batch_size > 0;
  ModelMetadata metadata{
      .name = config.name,
      .platform = config.platform.empty() ? config.backend : config.platform,
      .signature = {as_clients_see(config.inputs, batched), as_clients_see(config.outputs, batched)}};
  for (const ModelPtr& each :
       model.version.empty() ? repository_.ready_versions(model.name) : std::vector{found}) {
    metadata.versions.push_back(std::to_string(each->version()));
  }
  return metadata;
}

Result<std::vector<telemetry::ModelReport>> Server::statistics(ModelRef model) const {
  const std::optional<std::int64_t> version = TRY(parse_version(model.version));
  const std::vector<ModelPtr> ready = repository_.ready_versions(model.name);
  std::vector<telemetry::ModelReport> reports;
  for (const ModelPtr& each : ready) {
    if (!model.name.empty() && version && each->version() != *version) continue;
    reports.push_back(
        {each->config().name, each->version(), each->config().metric_tags, each->stats().snapshot()});
  }
  if (model.name.empty() || !reports.empty()) return reports;
  if (ready.empty()) return fail(Code::invalid_argument, "requested model '{}' is not available", model.name);
  return fail(Code::invalid_argument, "requested model version is not available for model '{}'", model.name);
}

std::string Server::metrics_page() {
  return telemetry::metrics_page(*statistics({}),
                                 options_.cpu_metrics ? std::optional(machine_.read()) : std::nullopt);
}

}  // namespace despina::server
