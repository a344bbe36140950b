#include "net/network.h"

#include <future>
#include <ranges>
#include <sstream>
#include <unordered_map>

#include <sys/socket.h>

#include "net/socket_connection.h"

namespace despina::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::chrono::milliseconds accept_retry_delay{100};

tcp::endpoint resolve(asio::io_context& context, const Address& address) {
  std::string_view host = address.host;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return *tcp::resolver(context).resolve(host, std::to_string(address.port), tcp::resolver::passive).begin();
}

tcp::acceptor open_acceptor(asio::io_context& context, const Address& address) {
  const tcp::endpoint endpoint = resolve(context, address);
  tcp::acceptor acceptor(context, endpoint.protocol());
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  const int reuse_port = address.reuse_port ? 1 : 0;
  setsockopt(acceptor.native_handle(), SOL_SOCKET, SO_REUSEPORT, &reuse_port, sizeof reuse_port);
  acceptor.bind(endpoint);
  acceptor.listen();
  acceptor.non_blocking(true);
  return acceptor;
}

}  // namespace

bool is_loopback(const std::string& host) try {
  asio::io_context context;
  return resolve(context, {host}).address().is_loopback();
} catch (const boost::system::system_error&) {
  return false;
}

struct Network::Worker {
  Worker(Dispatcher& dispatcher, const telemetry::Logger& log) : loop(dispatcher, log) {}

  Loop loop;
  std::unordered_map<const SocketConnection*, std::shared_ptr<SocketConnection>> connections;
};

struct Network::Listener {
  tcp::acceptor acceptor;
  tcp::endpoint endpoint;
  ProtocolFactory make_protocol;
  Loop::Timer retry;
  bool failing = false;
};

Network::Network(int threads, Dispatcher& dispatcher, const telemetry::Logger& log) {
  for (int index = 0; index < threads; ++index) workers_.push_back(std::make_unique<Worker>(dispatcher, log));
}

Network::~Network() {
  for (const auto& worker : workers_) worker->loop.stop();
}

Result<std::string> Network::listen(const Address& address, ProtocolFactory make_protocol) {
  Loop& loop = workers_.front()->loop;
  try {
    tcp::acceptor acceptor = open_acceptor(loop.context(), address);
    const tcp::endpoint endpoint = acceptor.local_endpoint();
    Listener& listener = *listeners_.emplace_back(
        std::make_unique<Listener>(std::move(acceptor), endpoint, std::move(make_protocol)));
    loop.post([this, &listener] { accept(listener); });
    return (std::ostringstream() << endpoint).str();
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::address_in_use) {
      return fail(Code::unavailable, "Socket '{}:{}' already in use", address.host, address.port);
    }
    return fail(Code::unavailable, "cannot listen at {}:{}: {}", address.host, address.port,
                error.code().message());
  }
}

// Asio's own accept would leave the descriptor open in child processes.
void Network::accept(Listener& listener) {
  if (!listener.acceptor.is_open()) return;
  for (;;) {
    const int descriptor = accept4(listener.acceptor.native_handle(), nullptr, nullptr, SOCK_CLOEXEC);
    if (descriptor < 0) break;
    hand_over(listener, descriptor);
  }
  const std::error_code error(errno, std::generic_category());
  const bool was_failing =
      std::exchange(listener.failing, error != std::errc::resource_unavailable_try_again);
  if (!listener.failing) {
    listener.acceptor.async_wait(tcp::acceptor::wait_read,
                                 [this, &listener](ErrorCode) { accept(listener); });
  } else {
    // Most likely there are no descriptors left. The connection stays in the backlog meanwhile.
    Loop& loop = workers_.front()->loop;
    if (!was_failing) {
      loop.log().write(telemetry::Level::warning, "cannot accept connections: " + error.message());
    }
    listener.retry = loop.start_timer(accept_retry_delay, [this, &listener] { accept(listener); });
  }
}

void Network::hand_over(const Listener& listener, int descriptor) {
  ++open_connections_;
  Worker& worker = *workers_[next_worker_++ % workers_.size()];
  worker.loop.post([this, &worker, &listener, descriptor] {
    Socket socket(worker.loop.context());
    if (ErrorCode error; socket.assign(listener.endpoint.protocol(), descriptor, error)) {
      ::close(descriptor);
      return connection_closed();
    }
    const auto connection = std::make_shared<SocketConnection>(worker.loop, std::move(socket),
                                                               listener.endpoint.address().is_loopback(),
                                                               [this, &worker](SocketConnection& closed) {
                                                                 worker.connections.erase(&closed);
                                                                 connection_closed();
                                                               });
    worker.connections.emplace(connection.get(), connection);
    connection->start(listener.make_protocol);
  });
}

void Network::connection_closed() {
  if (--open_connections_ == 0) open_connections_.notify_all();
}

void Network::drain() {
  std::promise<void> listeners_closed;
  workers_.front()->loop.post([&] {
    for (const auto& listener : listeners_) listener->acceptor.close();
    // Posted from here, these come after every connection that was handed over.
    for (const auto& worker : workers_) {
      worker->loop.post([&connections = worker->connections] {
        for (const auto& connection : std::views::values(connections)) connection->drain();
      });
    }
    listeners_closed.set_value();
  });
  listeners_closed.get_future().wait();
  while (const std::size_t open = open_connections_) open_connections_.wait(open);
}

}  // namespace despina::net
