#include "steps/built_in.h"

#include "steps/backends.h"

namespace despina::steps {

Load find_built_in(std::string_view backend) {
  if (backend == "identity") return load_identity;
  if (backend == "iterative_sequence") return load_iterative_sequence;
  if (backend == "repeat") return load_repeat;
  if (backend == "sequence" || backend == "dyna_sequence") return load_sequence;
  return nullptr;
}

}  // namespace despina::steps
