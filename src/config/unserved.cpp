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
    findings.refuse(input.is_shape_tensor(), Place("input")[index], "is_shape_tensor");
  }
  for (const auto& [index, output] : numbered(message.output())) {
    findings.refuse(output.is_shape_tensor(), Place("output")[index], "is_shape_tensor");
  }
}

}  // namespace

std::vector<UnservedSetting> unserved_settings(const ModelConfig& config) {
  const pb::ModelConfig& message = config.document->message;
  Findings findings(config.document->source);

  find_in_tensors(message, findings);
  for (const auto& [index, group] : numbered(message.instance_group())) {
    findings.warn(!group.host_policy().empty(), Place("instance_group")[index], "host_policy",
                  "instances run on any core");
  }
  return std::move(findings).take();
}

}  // namespace despina::config
