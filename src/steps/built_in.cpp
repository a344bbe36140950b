#include "steps/built_in.h"

namespace despina::steps {

Load find_built_in(std::string_view /*backend*/) { return nullptr; }

}  // namespace despina::steps
