#pragma once

#include <memory>
#include <stop_token>

#include "http/request_reader.h"
#include "net/connection.h"
#include "server/access.h"

namespace despina::http {

class Session;

/// A set of routes. Shared by all connections, so it is called from every loop.
class Api {
 public:
  virtual ~Api() = default;

  virtual Result<BodyRule> body_rule(const Head& head) const = 0;

  /// Leads to one `session.reply`, now or later, on the session's loop. `head` stays valid until then.
  virtual void handle(const Head& head, Buffer body, Session& session) const = 0;
};

/// HTTP/1.1 on one connection: one request at a time, answered in order.
class Session final : public net::Protocol, public std::enable_shared_from_this<Session> {
 public:
  Session(net::Connection& connection, std::shared_ptr<const Api> api, const server::AccessRules& access)
      : connection_(connection), api_(std::move(api)), access_(access) {}

  net::Loop& loop() { return connection_.loop(); }

  /// Stops when the client has gone.
  std::stop_token cancellation() const { return client_left_.get_token(); }

  void reply(Reply reply);

 private:
  enum class State { reading_head, reading_body, handling, closed };

  std::span<char> read_space() override { return reader_.space(); }
  void on_read(std::size_t count) override;
  void on_end_of_input() override;
  void on_writable() override;
  void on_drain() override;
  void on_closed() override;

  void advance();
  Result<> read_request();
  Result<> admit(const Head& head);
  void send_continue();
  void close();

  net::Connection& connection_;
  std::shared_ptr<const Api> api_;
  const server::AccessRules& access_;
  RequestReader reader_;
  std::stop_source client_left_;
  std::string allowed_origin_;  // Of the request in hand, if a page sent it.
  State state_ = State::reading_head;
  bool input_ended_ = false;
  bool draining_ = false;
};

}  // namespace despina::http
