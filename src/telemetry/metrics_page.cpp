#include "telemetry/metrics_page.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <vector>

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace despina::telemetry {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::map<std::string, std::string>;

constexpr double no_bound = std::numeric_limits<double>::infinity();

class Page {
 public:
  void counter(const char* name, const char* help, const Labels& labels, auto value) {
    series(name, help, MetricType::Counter, labels).counter.value = static_cast<double>(value);
  }
  void gauge(const char* name, const char* help, const Labels& labels, auto value) {
    series(name, help, MetricType::Gauge, labels).gauge.value = static_cast<double>(value);
  }
  void histogram(const char* name, const char* help, const Labels& labels, ClientMetric::Histogram value) {
    series(name, help, MetricType::Histogram, labels).histogram = std::move(value);
  }
  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  ClientMetric& series(const char* name, const char* help, MetricType type, const Labels& labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      family = families_.insert(family, {.name = name, .help = help, .type = type});
    }
    ClientMetric& metric = family->metric.emplace_back();
    for (const auto& [label, value] : labels) metric.label.push_back({label, value});
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
};

Labels with(Labels labels, const char* name, std::string value) {
  labels.emplace(name, std::move(value));
  return labels;
}

Labels labels_of(const ModelReport& model) {
  Labels labels{{"model", model.name}, {"version", std::to_string(model.version)}};
  for (const auto& [name, value] : model.tags) labels.emplace("_" + name, value);
  return labels;
}

double seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

ClientMetric::Histogram in_seconds(const DurationHistogram& durations) {
  ClientMetric::Histogram histogram{.sample_count = durations.tally.count,
                                    .sample_sum = seconds(durations.tally.total)};
  std::uint64_t so_far = 0;
  for (const auto [count, bound] : std::views::zip(durations.buckets, DurationHistogram::bounds_us)) {
    histogram.bucket.push_back({so_far += count, static_cast<double>(bound) / 1e6});
  }
  histogram.bucket.push_back({histogram.sample_count, no_bound});
  return histogram;
}

ClientMetric::Histogram batch_sizes(const ModelCounts& counts) {
  ClientMetric::Histogram histogram{.sample_count = counts.executions};
  for (const double bound : {1., 2., 4., 8., 16., 32., 64., 128., 256., no_bound}) {
    histogram.bucket.push_back({0, bound});
  }
  for (const auto& [rows, runs] : counts.by_batch_size) {
    histogram.sample_sum += static_cast<double>(rows * runs.infer.count);
    for (ClientMetric::Bucket& bucket : histogram.bucket) {
      if (static_cast<double>(rows) <= bucket.upper_bound) bucket.cumulative_count += runs.infer.count;
    }
  }
  return histogram;
}

void add_counts(Page& page, const Labels& labels, const ModelCounts& counts) {
  page.counter("nv_inference_request_success", "Requests answered", labels, counts.success.tally.count);
  constexpr std::array reasons{"REJECTED", "CANCELED", "BACKEND", "OTHER"};
  for (const auto [reason, count] : std::views::zip(reasons, counts.failures)) {
    page.counter("nv_inference_request_failure", "Requests that failed after they were queued",
                 with(labels, "reason", reason), count);
  }
  page.counter("nv_inference_count", "Rows in the requests answered", labels, counts.rows);
  page.counter("nv_inference_exec_count", "Runs of the model", labels, counts.executions);
  page.gauge("nv_inference_pending_request_count", "Requests in the queue", labels, counts.pending);
  page.gauge("nv_model_load_duration_secs", "Seconds that the load took", labels, seconds(counts.load_time));

  page.histogram("despina_batch_size", "Rows in a run", labels, batch_sizes(counts));
  page.counter("despina_inline_runs_total", "Runs on a network thread", labels, counts.inline_executions);
  for (const auto& [width, runs] : counts.executions_by_width) {
    page.counter("despina_runs_total", "Runs, by the threads they were given",
                 with(labels, "width", std::to_string(width)), runs);
  }
}

void add_durations(Page& page, const Labels& labels, const ModelCounts& counts) {
  const auto add = [&](const char* phase, const char* counter, const char* help,
                       const DurationHistogram& times) {
    page.counter(counter, help, labels, times.tally.total / std::chrono::microseconds(1));
    page.histogram("despina_phase_seconds", "Time that an answered request spent in each phase",
                   with(labels, "phase", phase), in_seconds(times));
  };
  add("request", "nv_inference_request_duration_us", "Microseconds from arrival to answer, summed",
      counts.success);
  add("queue", "nv_inference_queue_duration_us", "Microseconds in the queue, summed", counts.queue);
  add("compute_input", "nv_inference_compute_input_duration_us", "Microseconds gathering inputs, summed",
      counts.compute.input);
  add("compute_infer", "nv_inference_compute_infer_duration_us", "Microseconds in the engine, summed",
      counts.compute.infer);
  add("compute_output", "nv_inference_compute_output_duration_us", "Microseconds preparing outputs, summed",
      counts.compute.output);
}

}  // namespace

std::string metrics_page(std::span<const ModelReport> models, const std::optional<MachineLoad>& machine) {
  Page page;
  for (const ModelReport& model : models) {
    const Labels labels = labels_of(model);
    add_counts(page, labels, model.counts);
    add_durations(page, labels, model.counts);
  }
  page.gauge("nv_pinned_memory_pool_total_bytes", "Size of the pinned pool, which only GPUs need", {}, 0);
  page.gauge("nv_pinned_memory_pool_used_bytes", "Pinned memory in use", {}, 0);
  if (machine) {
    page.gauge("nv_cpu_utilization", "Busy share of the machine's CPUs", {}, machine->cpu_utilization);
    page.gauge("nv_cpu_memory_total_bytes", "The machine's memory", {}, machine->memory_total_bytes);
    page.gauge("nv_cpu_memory_used_bytes", "The machine's memory in use", {}, machine->memory_used_bytes);
  }
  return page.text();
}

}  // namespace despina::telemetry
