#include "http/services.h"

#include "http/descriptions.h"
#include "http/infer_route.h"
#include "http/route.h"
#include "server/reports.h"

namespace despina::http {
namespace {

Reply wrong_method(const Head& head, std::string_view allowed) {
  // A browser asks first whether its page may call; the access check has said yes, or we were not here.
  const bool is_preflight = head.method == "OPTIONS" && head.header("Origin");
  Reply reply = is_preflight ? Reply{} : error_reply(405, "Method Not Allowed");
  reply.headers = std::format("Allow: {}\r\n", allowed);
  return reply;
}

class KserveApi final : public Api {
 public:
  KserveApi(const server::Server& server, std::size_t max_input_size)
      : server_(server), infer_(server, max_input_size) {}

  Result<BodyRule> body_rule(const Head& head) const override { return infer_.body_rule(head); }

  void handle(const Head& head, Buffer body, Session& session) const override {
    const std::optional<Route> route = find_route(head.path());
    if (!route) return session.reply(error_reply(404, "Not Found"));
    if (head.method != route->method()) return session.reply(wrong_method(head, route->method()));
    const server::ModelRef model{route->model, route->version};
    if (route->action == Route::Action::infer) return infer_.handle(model, head, std::move(body), session);
    auto reply = describe(route->action, model);
    session.reply(reply ? *std::move(reply) : error_reply(reply.error()));
  }

 private:
  Result<Reply> describe(Route::Action action, server::ModelRef model) const {
    using enum Route::Action;
    switch (action) {
      case live:
        return Reply{};
      case ready:
        return Reply{.status = server_.is_ready() ? 200 : 400};
      case model_ready:
        return server_.find(model) ? Reply{} : error_reply(400, "Model version not ready");
      case server_metadata:
        return text_reply(server_metadata_json(server_));
      case model_metadata:
        return text_reply(model_metadata_json(TRY(server_.metadata(model))));
      case model_config:
        return text_reply(config::to_json(TRY(server_.find(model))->config()));
      case statistics:
        return text_reply(statistics_json(TRY(server::statistics(server_, model))));
      case infer:
        break;
    }
    std::unreachable();
  }

  const server::Server& server_;
  InferRoute infer_;
};

class MetricsApi final : public Api {
 public:
  explicit MetricsApi(server::Server& server) : server_(server) {}

  Result<BodyRule> body_rule(const Head& /*head*/) const override { return BodyRule{.limit = 4096}; }

  void handle(const Head& head, Buffer /*body*/, Session& session) const override {
    if (head.method != "GET") return session.reply(wrong_method(head, "GET"));
    // Other paths answer 200 too, as in Triton, where probes have come to rely on it.
    const bool wants_page = head.path() == "/metrics" || head.path() == "/metrics/";
    session.reply(text_reply(wants_page ? server::metrics_page(server_) : "", "text/plain; charset=utf-8"));
  }

 private:
  server::Server& server_;
};

net::ProtocolFactory serve(std::shared_ptr<const Api> api, const server::Server& server) {
  return [api = std::move(api), &access = server.options().access](net::Connection& connection) {
    return std::make_shared<Session>(connection, api, access);
  };
}

}  // namespace

net::ProtocolFactory kserve_service(const server::Server& server, std::size_t max_input_size) {
  return serve(std::make_shared<KserveApi>(server, max_input_size), server);
}

net::ProtocolFactory metrics_service(server::Server& server) {
  return serve(std::make_shared<MetricsApi>(server), server);
}

}  // namespace despina::http
