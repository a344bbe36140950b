#include "net/socket_connection.h"

#include <array>

#include <boost/container/static_vector.hpp>

namespace despina::net {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

constexpr std::size_t max_pieces_per_write = 64;
constexpr std::chrono::milliseconds linger_silence{250};

}  // namespace

SocketConnection::SocketConnection(Loop& loop, Socket socket, bool on_loopback_listener,
                                   std::function<void(SocketConnection&)> on_closed)
    : loop_(loop),
      socket_(std::move(socket)),
      on_loopback_listener_(on_loopback_listener),
      on_closed_(std::move(on_closed)) {}

// Running out of memory for one peer's request ends that connection, not the server.
void SocketConnection::guarded(const auto& step) {
  try {
    step();
  } catch (const std::exception& error) {
    loop_.log().write(telemetry::Level::warning, std::format("closing a connection: {}", error.what()));
    abort();
  }
}

void SocketConnection::start(const ProtocolFactory& make_protocol) {
  guarded([&] {
    socket_.non_blocking(true);
    socket_.set_option(asio::ip::tcp::no_delay(true));
    socket_.set_option(asio::socket_base::keep_alive(true));
    protocol_ = make_protocol(*this);
    read();
  });
}

void SocketConnection::drain() {
  if (state_ == State::open) protocol_->on_drain();
}

void SocketConnection::read() {
  if (reading_ || input_ended_ || state_ == State::closed) return;
  constexpr std::size_t discard_size = 1 << 16;
  if (state_ != State::open) discarded_.resize(discard_size);
  const std::span<char> space = state_ == State::open ? protocol_->read_space() : discarded_;
  reading_ = !space.empty();
  if (!reading_) return;
  socket_.async_read_some(asio::buffer(space.data(), space.size()),
                          [self = shared_from_this()](ErrorCode error, std::size_t count) {
                            self->guarded([&] { self->on_read(error, count); });
                          });
}

void SocketConnection::on_read(ErrorCode error, std::size_t count) {
  reading_ = false;
  if (state_ == State::closed) return;
  if (error == asio::error::eof) return on_end_of_input();
  if (error) return abort();
  if (state_ == State::open) protocol_->on_read(count);
  if (state_ == State::lingering) linger();
  if (successor_) protocol_ = std::move(successor_);
  // The next read will most likely find nothing yet, so the answer to this one goes out first.
  awaiting_room_ ? read() : flush();
}

void SocketConnection::on_end_of_input() {
  input_ended_ = true;
  if (state_ == State::lingering) return abort();
  if (state_ == State::open) protocol_->on_end_of_input();
  // A peer that has gone for good answers our next write with a reset.
  socket_.async_wait(Socket::wait_error, [self = shared_from_this()](ErrorCode) { self->abort(); });
}

void SocketConnection::flush() {
  if (awaiting_room_ || std::exchange(flush_due_, true)) return;
  loop_.after_pass([self = shared_from_this()] { self->write_then_read(); });
}

void SocketConnection::write_then_read() {
  guarded([&] {
    awaiting_room_ = false;
    flush_due_ = true;  // What is added meanwhile goes out too.
    write();
    flush_due_ = false;
    read();
  });
}

void SocketConnection::write() {
  while (state_ == State::open || state_ == State::closing) {
    if (state_ == State::open) protocol_->on_writable();
    if (output_.empty()) break;

    std::array<std::string_view, max_pieces_per_write> pieces;
    boost::container::static_vector<asio::const_buffer, max_pieces_per_write> buffers;
    for (const std::string_view piece : output_.peek(pieces)) {
      buffers.emplace_back(piece.data(), piece.size());
    }
    ErrorCode error;
    output_.take(buffers.size() == 1 ? socket_.write_some(buffers[0], error)
                                     : socket_.write_some(buffers, error));
    if (error == asio::error::would_block) {
      awaiting_room_ = true;
      return socket_.async_wait(Socket::wait_write,
                                [self = shared_from_this()](ErrorCode) { self->write_then_read(); });
    }
    if (error) return abort();
  }
  if (state_ != State::closing) return;
  if (input_ended_) return abort();
  state_ = State::lingering;
  ErrorCode ignored;
  std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  linger();
}

void SocketConnection::close() {
  if (state_ != State::open) return;
  state_ = State::closing;
  flush();
}

void SocketConnection::cut_off() {
  loop_.after_pass([self = shared_from_this()] { self->abort(); });
}

// Closing with unread input would reset the connection, and the peer might lose our last reply: the very
// one that says why its upload was refused. So its input is discarded until it closes or falls silent.
void SocketConnection::linger() {
  linger_timer_ = loop_.start_timer(linger_silence, [this] { abort(); });
}

void SocketConnection::abort() {
  if (std::exchange(state_, State::closed) == State::closed) return;
  const auto self = shared_from_this();
  ErrorCode ignored;
  std::ignore = socket_.close(ignored);
  linger_timer_.reset();
  if (protocol_) protocol_->on_closed();
  on_closed_(*this);
}

}  // namespace despina::net
