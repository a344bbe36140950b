#include "config/agents.h"

#include "base/text.h"
#include "config/rules.h"

namespace despina::config {

Result<std::vector<Checksum>> checksums(const ModelConfig& config) {
  const SourceMap& source = config.document->source;
  Problems problems(source);
  std::vector<Checksum> found;
  for (const auto& [index, agent] : numbered(config.document->message.model_repository_agents().agents())) {
    const Place place = (Place("model_repository_agents") / "agents")[index];
    if (agent.name() != "checksum") {
      problems.add(place / "name",
                   "despina does not support the repository agent '{}', only 'checksum'; do its work before "
                   "the model reaches the repository",
                   agent.name());
      continue;
    }
    for (const auto& [key, digest] : agent.parameters()) {
      const Place parameter = (place / "parameters")[key];
      const std::size_t colon = key.find(':');
      const std::string file = colon == std::string::npos ? "" : key.substr(colon + 1);
      if (file.empty() || !stays_inside(file)) {
        problems.add(parameter,
                     "'{}' is not an algorithm and a file within the model's folder; write it as in "
                     "'MD5:1/model.onnx'",
                     key);
      } else {
        found.push_back({key.substr(0, colon), file, std::string(trim(digest)),
                         source.describe(source.line_of(parameter))});
      }
    }
  }
  TRY(problems.verdict());
  std::ranges::sort(found, {}, &Checksum::file);  // A protobuf map has no order.
  return found;
}

}  // namespace despina::config
