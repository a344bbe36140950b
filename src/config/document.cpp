#include "config/document.h"

#include <chrono>
#include <set>

namespace despina::config {
namespace {

// Users write 2^64-1 for "no limit". Adding that to the present time must not overflow.
constexpr std::chrono::microseconds longest_delay = std::chrono::years(10);

template <class Tensor>
TensorConfig tensor_settings(const Tensor& tensor) {
  TensorConfig settings{.name = tensor.name(),
                        .type = static_cast<DataType>(tensor.data_type()),
                        .dims = Shape(tensor.dims().begin(), tensor.dims().end())};
  if (tensor.has_reshape()) {
    settings.reshape.emplace(tensor.reshape().shape().begin(), tensor.reshape().shape().end());
  }
  return settings;
}

VersionPolicy version_settings(const pb::ModelVersionPolicy& policy) {
  if (policy.has_latest()) return {.latest_count = policy.latest().num_versions()};
  if (!policy.has_specific()) return {.kind = VersionPolicy::Kind::all};
  const std::set versions(std::from_range, policy.specific().versions());
  return {.kind = VersionPolicy::Kind::specific, .versions = {std::from_range, versions}};
}

InstanceGroup group_settings(const pb::ModelInstanceGroup& group) {
  InstanceGroup settings{.count = group.count(), .passive = group.passive()};
  if (group.kind() == pb::ModelInstanceGroup::KIND_GPU) settings.kind = InstanceGroup::Kind::gpu;
  if (group.kind() == pb::ModelInstanceGroup::KIND_MODEL) settings.kind = InstanceGroup::Kind::model;
  return settings;
}

DynamicBatching batching_settings(const pb::ModelDynamicBatching& batching) {
  const std::set sizes(std::from_range, batching.preferred_batch_size());
  const auto delay = std::min<std::uint64_t>(batching.max_queue_delay_microseconds(), longest_delay.count());
  return {.preferred_sizes = {std::from_range, sizes}, .max_delay = std::chrono::microseconds(delay)};
}

}  // namespace

ModelConfig settings_of(Document document) {
  const pb::ModelConfig& message = document.message;
  ModelConfig config{.name = message.name(),
                     .platform = message.platform(),
                     .backend = message.backend(),
                     .model_filename = message.default_model_filename(),
                     .version_policy = version_settings(message.version_policy()),
                     .max_batch_size = message.max_batch_size(),
                     .decoupled = message.model_transaction_policy().decoupled(),
                     .metric_tags = {message.metric_tags().begin(), message.metric_tags().end()},
                     .implied = document.implied};
  for (const auto& input : message.input()) {
    config.inputs.emplace_back(tensor_settings(input)).optional = input.optional();
  }
  for (const auto& output : message.output()) config.outputs.push_back(tensor_settings(output));
  for (const auto& group : message.instance_group()) config.instance_groups.push_back(group_settings(group));
  if (message.has_dynamic_batching()) config.dynamic_batching = batching_settings(message.dynamic_batching());
  config.document = std::make_shared<const Document>(std::move(document));
  return config;
}

std::string to_protobuf(const ModelConfig& config) { return config.document->message.SerializeAsString(); }

}  // namespace despina::config
