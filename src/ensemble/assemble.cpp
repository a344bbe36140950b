#include "ensemble/assemble.h"

namespace despina::ensemble {

Result<model::ModelPtr> assemble(model::Identity identity, std::vector<model::ModelPtr> /*steps*/,
                                 model::Commons& /*commons*/) {
  return fail(Code::unsupported, "'{}' is an ensemble, which is not supported yet", identity.config.name);
}

}  // namespace despina::ensemble
