#include "grpc/describing_methods.h"

#include "grpc/health.pb.h"
#include "grpc/inference_service.pb.h"
#include "grpc/protobuf_io.h"
#include "server/reports.h"

namespace despina::grpc {
namespace {

namespace health = ::grpc::health::v1;
using namespace inference;
using server::Server;

template <class In, class Out>
using Describe = Result<> (*)(const Server&, const In&, Out&);

template <class In, class Out>
class DescribingCall final : public UnaryCall {
 public:
  DescribingCall(Stream& stream, const Server& server, Describe<In, Out> describe)
      : UnaryCall(stream), server_(server), describe_(describe) {}

 private:
  Result<> on_request(Message message) override {
    In request;
    Out response;
    TRY(parse(message, request));
    TRY(describe_(server_, request, response));
    answer(serialize(response));
    return {};
  }

  const Server& server_;
  Describe<In, Out> describe_;
};

template <class In, class Out>
Method method(std::string path, const Server& server, Describe<In, Out> describe) {
  return {std::move(path), [&server, describe](Stream& stream) -> std::shared_ptr<Call> {
            return std::make_shared<DescribingCall<In, Out>>(stream, server, describe);
          }};
}

server::ModelRef model_of(const auto& request) { return {request.name(), request.version()}; }

Result<> check_health(const Server& server, const health::HealthCheckRequest&,
                      health::HealthCheckResponse& out) {
  out.set_status(server.is_ready() ? health::HealthCheckResponse::SERVING
                                   : health::HealthCheckResponse::NOT_SERVING);
  return {};
}

Result<> server_live(const Server&, const ServerLiveRequest&, ServerLiveResponse& out) {
  out.set_live(true);
  return {};
}

Result<> server_ready(const Server& server, const ServerReadyRequest&, ServerReadyResponse& out) {
  out.set_ready(server.is_ready());
  return {};
}

Result<> server_metadata(const Server& server, const ServerMetadataRequest&, ServerMetadataResponse& out) {
  out.set_name(server.options().name);
  out.set_version(server::version());
  for (const std::string_view extension : server::extensions()) out.add_extensions(extension);
  return {};
}

Result<> model_ready(const Server& server, const ModelReadyRequest& in, ModelReadyResponse& out) {
  TRY(parse_version(in.version()));
  out.set_ready(server.find(model_of(in)).has_value());
  return {};
}

void fill(ModelMetadataResponse::TensorMetadata& out, const TensorSpec& tensor) {
  out.set_name(tensor.name);
  out.set_datatype(wire_name(tensor.type));
  for (const std::int64_t size : tensor.shape) out.add_shape(size);
}

Result<> model_metadata(const Server& server, const ModelMetadataRequest& in, ModelMetadataResponse& out) {
  const server::ModelMetadata metadata = TRY(server.metadata(model_of(in)));
  out.set_name(metadata.name);
  out.set_platform(metadata.platform);
  for (const std::string& version : metadata.versions) out.add_versions(version);
  for (const TensorSpec& input : metadata.signature.inputs) fill(*out.add_inputs(), input);
  for (const TensorSpec& output : metadata.signature.outputs) fill(*out.add_outputs(), output);
  return {};
}

Result<> model_config(const Server& server, const ModelConfigRequest& in, ModelConfigResponse& out) {
  if (out.mutable_config()->ParseFromString(config::to_protobuf(TRY(server.find(model_of(in)))->config()))) {
    return {};
  }
  return fail(Code::internal, "the config of '{}' cannot be sent", in.name());
}

void fill(StatisticDuration* out, const telemetry::Tally& tally) {
  out->set_count(tally.count);
  out->set_ns(tally.nanoseconds());
}

void fill(ModelStatistics& out, const telemetry::ModelReport& report) {
  const telemetry::ModelCounts& counts = report.counts;
  out.set_name(report.name);
  out.set_version(std::to_string(report.version));
  out.set_last_inference(counts.last_inference_ms);
  out.set_inference_count(counts.rows);
  out.set_execution_count(counts.executions);

  InferStatistics& requests = *out.mutable_inference_stats();
  fill(requests.mutable_success(), counts.success.tally);
  fill(requests.mutable_fail(), counts.fail);
  fill(requests.mutable_queue(), counts.queue.tally);
  fill(requests.mutable_compute_input(), counts.compute.input.tally);
  fill(requests.mutable_compute_infer(), counts.compute.infer.tally);
  fill(requests.mutable_compute_output(), counts.compute.output.tally);
  fill(requests.mutable_cache_hit(), {});
  fill(requests.mutable_cache_miss(), {});

  for (const auto& [rows, compute] : counts.by_batch_size) {
    InferBatchStatistics& batches = *out.add_batch_stats();
    batches.set_batch_size(rows);
    fill(batches.mutable_compute_input(), compute.input);
    fill(batches.mutable_compute_infer(), compute.infer);
    fill(batches.mutable_compute_output(), compute.output);
  }
}

Result<> model_statistics(const Server& server, const ModelStatisticsRequest& in,
                          ModelStatisticsResponse& out) {
  for (const telemetry::ModelReport& report : TRY(server::statistics(server, model_of(in)))) {
    fill(*out.add_model_stats(), report);
  }
  return {};
}

}  // namespace

std::vector<Method> describing_methods(const Server& server) {
  const std::string service = "/inference.GRPCInferenceService/";
  return {method("/grpc.health.v1.Health/Check", server, check_health),
          method(service + "ServerLive", server, server_live),
          method(service + "ServerReady", server, server_ready),
          method(service + "ServerMetadata", server, server_metadata),
          method(service + "ModelReady", server, model_ready),
          method(service + "ModelMetadata", server, model_metadata),
          method(service + "ModelConfig", server, model_config),
          method(service + "ModelStatistics", server, model_statistics)};
}

}  // namespace despina::grpc
