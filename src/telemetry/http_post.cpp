#include "telemetry/http_post.h"

#include <optional>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "telemetry/url.h"

namespace despina::telemetry {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t max_quoted_reply = 256;

/// Asio's blocking calls cannot be cut short, so each step is started and then waited for.
/// The steps throw `system_error`.
class Exchange {
 public:
  Exchange(TimePoint deadline, const std::stop_token& stop) : deadline_(deadline), stop_(stop) {}

  void connect(const Url& url) {
    check_patience();
    const auto addresses = tcp::resolver(context_).resolve(url.host, url.port);
    wait_for([&](auto done) { asio::async_connect(socket_, addresses, done); });
    socket_.set_option(tcp::no_delay(true));
  }

  void secure(const std::string& host, const std::string& certificates) {
    asio::ssl::context& trust = trust_.emplace(asio::ssl::context::tls_client);
    if (certificates.empty()) {
      trust.set_default_verify_paths();
      trust.add_verify_path("/etc/ssl/certs");  // The defaults of a bundled OpenSSL are not the system's.
    } else {
      trust.load_verify_file(certificates);
    }
    tls_.emplace(socket_, trust);
    tls_->set_verify_mode(asio::ssl::verify_peer);
    tls_->set_verify_callback(asio::ssl::host_name_verification(host));
    SSL_set_tlsext_host_name(tls_->native_handle(), host.c_str());
    wait_for([&](auto done) { tls_->async_handshake(asio::ssl::stream_base::client, done); });
  }

  const http::response<http::string_body>& ask(const http::request<http::string_body>& request) {
    const auto over = [&](auto& stream) {
      wait_for([&](auto done) { http::async_write(stream, request, done); });
      wait_for([&](auto done) { http::async_read(stream, input_, reply_, done); });
    };
    tls_ ? over(*tls_) : over(socket_);
    return reply_;
  }

 private:
  void check_patience() const {
    if (stop_.stop_requested()) throw boost::system::system_error(asio::error::operation_aborted);
  }

  void wait_for(auto start) {
    error_code outcome = asio::error::timed_out;
    start([&](error_code error, const auto&...) { outcome = error; });
    context_.restart();
    const std::stop_callback on_stop(stop_, [&] { context_.stop(); });
    context_.run_until(deadline_);
    if (!outcome) return;
    check_patience();
    throw boost::system::system_error(outcome);
  }

  const TimePoint deadline_;
  const std::stop_token& stop_;
  asio::io_context context_;
  tcp::socket socket_{context_};
  std::optional<asio::ssl::context> trust_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  boost::beast::flat_buffer input_;
  http::response<http::string_body> reply_;
};

}  // namespace

Result<> post_json(const CollectorOptions& collector, std::string json, TimePoint deadline,
                   const std::stop_token& stop) try {
  const Url url = TRY(parse_url(collector.url));
  http::request<http::string_body> request(http::verb::post, url.target, 11, std::move(json));
  request.set(http::field::host, url.authority);
  request.set(http::field::content_type, "application/json");
  request.set(http::field::user_agent, "despina");
  for (const auto& [name, value] : collector.headers) request.set(name, value);
  request.keep_alive(false);
  request.prepare_payload();

  Exchange exchange(deadline, stop);
  exchange.connect(url);
  if (url.secure) exchange.secure(url.host, collector.certificates);
  const auto& reply = exchange.ask(request);
  if (http::to_status_class(reply.result_int()) == http::status_class::successful) return {};
  return fail(Code::unavailable, "{} answered {}: {}", collector.url, reply.result_int(),
              reply.body().substr(0, max_quoted_reply));
} catch (const boost::system::system_error& error) {
  return fail(Code::unavailable, "cannot post to {}: {}", collector.url, error.code().message());
}

}  // namespace despina::telemetry
