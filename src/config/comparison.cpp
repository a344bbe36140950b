#include "config/comparison.h"

#include <google/protobuf/util/message_differencer.h>

#include "config/document.h"

namespace despina::config {

Difference compare(const ModelConfig& a, const ModelConfig& b) {
  google::protobuf::util::MessageDifferencer differencer;
  const auto equal_without = [&](int field) {
    differencer.IgnoreField(pb::ModelConfig::descriptor()->FindFieldByNumber(field));
    return differencer.Compare(a.document->message, b.document->message);
  };
  if (equal_without(pb::ModelConfig::kVersionPolicyFieldNumber)) {
    // A count binds once it is written, even if it is the one that was implied.
    return a.implied.instance_count == b.implied.instance_count ? Difference::none : Difference::instances;
  }
  return equal_without(pb::ModelConfig::kInstanceGroupFieldNumber) ? Difference::instances : Difference::more;
}

}  // namespace despina::config
