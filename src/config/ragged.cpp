#include "config/ragged.h"

#include "config/document.h"

namespace despina::config {

RaggedBatching ragged_batching(const ModelConfig& config) {
  RaggedBatching ragged;
  for (const pb::BatchInput& input : config.document->message.batch_input()) {
    for (const std::string& name : input.target_name()) {
      ragged.inputs.push_back({static_cast<BatchInput::Kind>(input.kind()), name,
                               static_cast<DataType>(input.data_type()), input.source_input(0)});
    }
  }
  for (const pb::BatchOutput& output : config.document->message.batch_output()) {
    for (const std::string& name : output.target_name()) {
      ragged.outputs.push_back({name, output.source_input(0)});
    }
  }
  return ragged;
}

}  // namespace despina::config
