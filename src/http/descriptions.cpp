#include "http/descriptions.h"

#include <nlohmann/json.hpp>

namespace despina::http {
namespace {

using Json = nlohmann::ordered_json;
using telemetry::Tally;

// A folder's name need not be UTF-8.
std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json describe(std::span<const TensorSpec> tensors) {
  Json list = Json::array();
  for (const TensorSpec& tensor : tensors) {
    list.push_back({{"name", tensor.name}, {"datatype", wire_name(tensor.type)}, {"shape", tensor.shape}});
  }
  return list;
}

Json describe(const Tally& tally) { return {{"count", tally.count}, {"ns", tally.nanoseconds()}}; }

Json describe(const telemetry::ModelReport& report) {
  const telemetry::ModelCounts& counts = report.counts;
  Json batches = Json::array();
  for (const auto& [rows, compute] : counts.by_batch_size) {
    batches.push_back({{"batch_size", rows},
                       {"compute_input", describe(compute.input)},
                       {"compute_infer", describe(compute.infer)},
                       {"compute_output", describe(compute.output)}});
  }
  return {{"name", report.name},
          {"version", std::to_string(report.version)},
          {"last_inference", counts.last_inference_ms},
          {"inference_count", counts.rows},
          {"execution_count", counts.executions},
          {"inference_stats",
           {{"success", describe(counts.success.tally)},
            {"fail", describe(counts.fail)},
            {"queue", describe(counts.queue.tally)},
            {"compute_input", describe(counts.compute.input.tally)},
            {"compute_infer", describe(counts.compute.infer.tally)},
            {"compute_output", describe(counts.compute.output.tally)},
            {"cache_hit", describe(Tally{})},
            {"cache_miss", describe(Tally{})}}},
          {"response_stats", Json::object()},
          {"batch_stats", std::move(batches)},
          {"memory_usage", Json::array()}};
}

}  // namespace

std::string server_metadata_json(const server::Server& server) {
  return text_of({{"name", server.options().name},
                  {"version", server::version()},
                  {"extensions", server::extensions()}});
}

std::string model_metadata_json(const server::ModelMetadata& metadata) {
  return text_of({{"name", metadata.name},
                  {"versions", metadata.versions},
                  {"platform", metadata.platform},
                  {"inputs", describe(metadata.signature.inputs)},
                  {"outputs", describe(metadata.signature.outputs)}});
}

std::string statistics_json(std::span<const telemetry::ModelReport> reports) {
  Json list = Json::array();
  for (const telemetry::ModelReport& report : reports) list.push_back(describe(report));
  return text_of({{"model_stats", std::move(list)}});
}

}  // namespace despina::http
