#include <format>

#include "config/document.h"
#include "config/model_config.h"
#include "config/problems.h"

namespace despina::config {
namespace {

class Findings {
 public:
  explicit Findings(const SourceMap& source) : source_(source) {}

  /// The model would give wrong answers without the setting.
  void refuse(bool is_set, const Place& block, std::string_view field) {
    if (is_set) {
      add(block, field,
          "and the model would answer wrongly without it; remove it if the model can do without", true);
    }
  }

  /// `effect` says what happens instead.
  void warn(bool is_set, const Place& block, std::string_view field, std::string_view effect) {
    if (is_set) add(block, field, std::format("so {}", effect), false);
  }

  std::vector<UnservedSetting> take() && { return std::move(found_); }

 private:
  void add(const Place& block, std::string_view field, std::string_view consequence, bool changes_answers) {
    const std::string where = source_.describe(source_.line_of(block / field));
    found_.push_back(
        {as_one_line(std::format("{}: '{}' is not supported yet, {}", where, field, consequence)),
         changes_answers});
  }

  const SourceMap& source_;
  std::vector<UnservedSetting> found_;
};

void find_in_tensors(const pb::ModelConfig& message, Findings& findings) {
  for (const auto& [index, input] : numbered(message.input())) {
    findings.refuse(input.allow_ragged_batch(), Place("input")[index], "allow_ragged_batch");
    findings.refuse(input.is_shape_tensor(), Place("input")[index], "is_shape_tensor");
  }
  for (const auto& [index, output] : numbered(message.output())) {
    findings.refuse(output.is_shape_tensor(), Place("output")[index], "is_shape_tensor");
  }
  findings.refuse(!message.batch_input().empty(), Place(), "batch_input");
  findings.refuse(!message.batch_output().empty(), Place(), "batch_output");
}

void find_in_batching(const pb::ModelDynamicBatching& batching, Findings& findings) {
  const Place place("dynamic_batching");
  constexpr std::string_view no_policy = "its queue size and timeout do not apply";
  findings.warn(batching.priority_levels() > 1, place, "priority_levels",
                "all requests have the same priority");
  findings.warn(batching.default_queue_policy().ByteSizeLong() != 0, place, "default_queue_policy",
                no_policy);
  findings.warn(!batching.priority_queue_policy().empty(), place, "priority_queue_policy", no_policy);
  findings.warn(batching.preserve_ordering(), place, "preserve_ordering",
                "each response leaves when it is ready");
}

}  // namespace

std::vector<UnservedSetting> unserved_settings(const ModelConfig& config) {
  const pb::ModelConfig& message = config.document->message;
  Findings findings(config.document->source);
  const Place top;

  findings.refuse(message.has_sequence_batching(), top, "sequence_batching");
  findings.refuse(message.has_ensemble_scheduling(), top, "ensemble_scheduling");
  findings.refuse(!message.model_repository_agents().agents().empty(), top, "model_repository_agents");
  find_in_tensors(message, findings);

  find_in_batching(message.dynamic_batching(), findings);
  for (const auto& [index, group] : numbered(message.instance_group())) {
    const Place place = Place("instance_group")[index];
    findings.warn(group.has_rate_limiter(), place, "rate_limiter",
                  "instances run whenever there are free cores");
    findings.warn(!group.host_policy().empty(), place, "host_policy", "instances run on any core");
  }
  findings.warn(!message.model_warmup().empty(), top, "model_warmup", "the first requests may be slower");
  findings.warn(message.response_cache().enable(), top, "response_cache", "every request runs the model");
  findings.warn(!message.model_metrics().metric_control().empty(), top, "model_metrics",
                "histograms keep their default buckets");
  return std::move(findings).take();
}

}  // namespace despina::config
