#include "http/repository_routes.h"

namespace despina::http {

std::vector<Route> repository_routes(server::Server& /*server*/) { return {}; }

}  // namespace despina::http
