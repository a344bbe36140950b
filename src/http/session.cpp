#include "http/session.h"

#include "base/text.h"

namespace despina::http {
namespace {

// A client that sends requests without reading the answers gets no further than this.
constexpr std::size_t max_unsent_bytes = 1 << 20;

}  // namespace

void Session::on_read(std::size_t count) {
  reader_.commit(count);
  advance();
}

// A reply comes here by way of `flush`, so a row of pipelined requests is a loop and not a recursion.
void Session::on_writable() { advance(); }

void Session::advance() {
  if (state_ == State::handling || state_ == State::closed) return;
  if (state_ == State::reading_head && connection_.output().size() > max_unsent_bytes) return;
  if (const auto read = read_request(); !read) {
    reader_.head().keep_alive = false;  // The rest of the request is unread, so the next one cannot be found.
    reply(error_reply(read.error()));
  }
}

Result<> Session::read_request() {
  if (state_ == State::reading_head && TRY(reader_.read_head())) {
    TRY(admit(reader_.head()));
    state_ = State::reading_body;
  }
  if (state_ == State::reading_body) {
    if (std::optional<Buffer> body = TRY(reader_.read_body())) {
      state_ = State::handling;
      api_->handle(reader_.head(), *std::move(body), *this);
      return {};
    }
  }
  if (input_ended_) close();
  return {};
}

Result<> Session::admit(const Head& head) {
  const std::string_view origin = head.header("Origin").value_or("");
  TRY(access_.check({head.header("Host").value_or(""), origin, connection_.on_loopback_listener()}));
  allowed_origin_ = origin;
  TRY(reader_.expect_body(TRY(api_->body_rule(head))));
  if (equal_ignoring_case(head.header("Expect").value_or(""), "100-continue")) send_continue();
  return {};
}

void Session::reply(Reply reply) {
  if (state_ == State::closed) return;
  Head& head = reader_.head();
  head.keep_alive = head.keep_alive && !draining_;
  if (!allowed_origin_.empty()) {
    reply.headers += std::format(
        "Access-Control-Allow-Origin: {}\r\nAccess-Control-Allow-Headers: "
        "*\r\nAccess-Control-Expose-Headers: *\r\n"
        "Vary: Origin\r\n",
        std::exchange(allowed_origin_, {}));
  }
  write_reply(std::move(reply), head, connection_.output());
  if (!head.keep_alive) return close();
  state_ = State::reading_head;
  connection_.flush();
}

void Session::send_continue() {
  if (reader_.head().is_http_1_0) return;
  connection_.output().append(std::string_view("HTTP/1.1 100 Continue\r\n\r\n"));
  connection_.flush();
}

// A client that has left looks the same as one that has only finished sending and still wants its answer.
// Writing tells them apart, and an interim reply is what every HTTP/1.1 client must skip.
void Session::on_end_of_input() {
  input_ended_ = true;
  if (state_ == State::handling) return send_continue();
  advance();
}

void Session::on_drain() {
  draining_ = true;
  if (state_ == State::reading_head && reader_.is_idle()) close();
}

void Session::close() {
  state_ = State::closed;
  connection_.close();
}

void Session::on_closed() {
  state_ = State::closed;
  client_left_.request_stop();
}

}  // namespace despina::http
