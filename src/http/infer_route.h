#pragma once

#include "http/session.h"
#include "server/server.h"

namespace despina::http {

/// POST /v2/models/NAME/infer.
class InferRoute {
 public:
  /// `max_input_size` bounds a body's JSON, a raw body and a decompressed body.
  InferRoute(const server::Server& server, std::size_t max_input_size)
      : server_(server), text_rule_{.limit = max_input_size, .limit_flag = "--http-max-input-size"} {}

  Result<BodyRule> body_rule(const Head& head) const;
  void handle(server::ModelRef model, const Head& head, Buffer body, Session& session) const;

 private:
  Result<> submit(server::ModelRef model, const Head& head, const Buffer& body, Session& session) const;

  const server::Server& server_;
  BodyRule text_rule_;
};

}  // namespace despina::http
