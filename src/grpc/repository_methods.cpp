#include "grpc/repository_methods.h"

namespace despina::grpc {

std::vector<Method> repository_methods(server::Server& /*server*/) { return {}; }

}  // namespace despina::grpc
