#include "grpc/telemetry_methods.h"

#include "grpc/inference_service.pb.h"
#include "grpc/unary.h"
#include "server/reports.h"

namespace despina::grpc {
namespace {

using namespace inference;
using server::Group;
using server::Server;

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

Result<> model_statistics(Server& server, const ModelStatisticsRequest& in, ModelStatisticsResponse& out) {
  for (const telemetry::ModelReport& report : TRY(server::statistics(server, {in.name(), in.version()}))) {
    fill(*out.add_model_stats(), report);
  }
  return {};
}

}  // namespace

std::vector<Method> telemetry_methods(Server& server) {
  return {unary("ModelStatistics", {Group::statistics}, server, model_statistics)};
}

}  // namespace despina::grpc
