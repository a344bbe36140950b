#pragma once

#include "http/route.h"
#include "server/header_forwarding.h"

namespace despina::http {

/// POST /v2/models/NAME/infer. `text_rule` bounds a body's JSON, a raw body and a decompressed body.
Route infer_route(server::Server& server, const BodyRule& text_rule,
                  const server::HeaderForwarding& forwarding);

}  // namespace despina::http
