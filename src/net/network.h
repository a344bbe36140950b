#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "net/connection.h"

namespace despina::net {

struct Address {
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;  ///< 0 lets the system choose.
  bool reuse_port = false;
};

/// Whether a listener at `host` is known to be out of other machines' reach.
bool is_loopback(const std::string& host);

/// The listening sockets, and the loops among which their connections are dealt.
///
/// Threads: call it from one thread, which is none of its loops.
/// Lifetime: responses come back through its loops, so it must outlive every request that it submitted.
class Network {
 public:
  Network(int threads, Dispatcher& dispatcher, const telemetry::Logger& log);
  ~Network();

  /// Returns the address that it listens at, as "host:port".
  Result<std::string> listen(const Address& address, ProtocolFactory make_protocol);

  /// Stops accepting, lets each connection finish what it has in hand, and returns once all have closed.
  void drain();

 private:
  struct Worker;
  struct Listener;

  void accept(Listener& listener);
  void hand_over(const Listener& listener, int descriptor);
  void connection_closed();

  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::unique_ptr<Listener>> listeners_;  // They all accept on the first loop.
  std::size_t next_worker_ = 0;                       // Belongs to that loop.
  std::atomic<std::size_t> open_connections_ = 0;
};

}  // namespace despina::net
