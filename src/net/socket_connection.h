#pragma once

#include <functional>
#include <memory>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "net/connection.h"

namespace despina::net {

/// Bound to the executor's own type, which spares every operation a type-erased call.
using Socket = boost::asio::ip::tcp::socket::rebind_executor<boost::asio::io_context::executor_type>::other;

/// A connection over plain TCP. Its owner keeps it until `on_closed` has been called.
class SocketConnection final : public Connection, public std::enable_shared_from_this<SocketConnection> {
 public:
  SocketConnection(Loop& loop, Socket socket, bool on_loopback_listener,
                   std::function<void(SocketConnection&)> on_closed);

  void start(const ProtocolFactory& make_protocol);
  void drain();

  Loop& loop() override { return loop_; }
  bool on_loopback_listener() const override { return on_loopback_listener_; }
  SendQueue& output() override { return output_; }
  void flush() override;
  void switch_to(std::shared_ptr<Protocol> protocol) override { successor_ = std::move(protocol); }
  void close() override;
  void cut_off() override;

 private:
  enum class State { open, closing, lingering, closed };

  void read();
  void on_read(boost::system::error_code error, std::size_t count);
  void on_end_of_input();
  void write_then_read();
  void write();
  void linger();
  void abort();
  void guarded(const auto& step);

  Loop& loop_;
  Socket socket_;
  bool on_loopback_listener_;
  std::function<void(SocketConnection&)> on_closed_;
  SendQueue output_;
  Loop::Timer linger_timer_;
  std::string discarded_;
  State state_ = State::open;
  bool reading_ = false;
  bool input_ended_ = false;
  bool flush_due_ = false;
  bool awaiting_room_ = false;  // In the socket, to write.
  std::shared_ptr<Protocol> successor_;
  std::shared_ptr<Protocol> protocol_;
};

}  // namespace despina::net
