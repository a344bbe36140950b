#include "http/telemetry_routes.h"

#include "http/json_body.h"
#include "server/reports.h"

namespace despina::http {
namespace {

using server::Group;
using server::Server;
using telemetry::Tally;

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

Result<Reply> statistics(Server& server, const Call& call) {
  Json list = Json::array();
  for (const telemetry::ModelReport& report : TRY(server::statistics(server, {call.name, call.version}))) {
    list.push_back(describe(report));
  }
  return json_reply({{"model_stats", std::move(list)}});
}

}  // namespace

std::vector<Route> telemetry_routes(Server& server) {
  return {{"GET", "/v2/models/stats", {Group::statistics}, at_once(server, statistics)},
          {"GET", "/v2/models/{model}/stats", {Group::statistics}, at_once(server, statistics)}};
}

}  // namespace despina::http
