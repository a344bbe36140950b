#pragma once

#include "config/document.h"

namespace despina::config {

/// Fills in the version policy, the schedulers' settings and the other plain defaults. May be repeated.
void fill_defaults(pb::ModelConfig& message);

/// Gives the model at least one instance group, and each group a name, a count and a place on the CPU.
/// Requires: the rules have accepted the groups as written, KIND_GPU only under `--cpu-fallback`.
void fill_instance_groups(Document& document);

}  // namespace despina::config
