#include "net/shared_tensors.h"

#include <list>
#include <map>

#include "server/server.h"

namespace despina::net {
namespace {

using server::Window;

constexpr std::size_t slice_size = 1 << 20;  // A few hundred microseconds.

template <class Byte>
struct Copy {
  Window window;
  std::span<Byte> bytes;
};

/// Works off one slice's worth of `copies`. A client that has given up may be using its memory otherwise.
template <class Byte>
Result<> copy_slice(std::vector<Copy<Byte>>& copies, Result<> (Window::*copy)(std::span<Byte>),
                    const std::stop_token& cancellation) {
  if (!copies.empty() && cancellation.stop_requested()) {
    return fail(Code::cancelled, "the request was cancelled");
  }
  for (std::size_t room = slice_size; !copies.empty();) {
    auto& [window, bytes] = copies.back();
    const std::size_t part = std::min(room, bytes.size());
    TRY((window.*copy)(bytes.first(part)));
    bytes = bytes.subspan(part);
    if (!bytes.empty()) break;
    room -= part;
    copies.pop_back();
  }
  return {};
}

Result<Window> find_window(const server::SharedMemory& memory, const SharedPlace& place) {
  return memory.window(*place.region, place.offset, *place.size);
}

/// Stands between a request's responses and their handler, and keeps their order.
class OutputWriter : public std::enable_shared_from_this<OutputWriter> {
 public:
  using Windows = std::map<std::string, Window, std::less<>>;

  OutputWriter(Request& request, Windows windows, std::shared_ptr<void> reservation, Loop& loop)
      : on_response_(std::move(request.on_response)),
        cancellation_(request.cancellation),
        windows_(std::move(windows)),
        reservation_(std::move(reservation)),
        loop_(loop) {}

  void take(Response response) {
    if (!on_loop_) {
      // What takes one slice is written by the thread that made it, in whose cache it still is.
      std::size_t size = 0;
      for (const Tensor& output : response.outputs) {
        size += windows_.contains(output.name) ? output.data.size() : 0;
      }
      on_loop_ = size > slice_size;
    }
    if (!on_loop_) return enqueue(std::move(response));
    loop_.post([self = shared_from_this(), response = std::move(response)]() mutable {
      self->enqueue(std::move(response));
    });
  }

 private:
  void enqueue(Response response) {
    waiting_.push_back(std::move(response));
    if (waiting_.size() == 1) write();
  }

  void write() {
    while (!waiting_.empty()) {
      if (auto written = write_slice(waiting_.front()); !written) {
        waiting_.front().error = std::move(written).error();
        waiting_.front().outputs.clear();
        copies_.clear();
      }
      if (!copies_.empty()) return loop_.post([self = shared_from_this()] { self->write(); });

      Response response = std::move(waiting_.front());
      waiting_.pop_front();
      for (Tensor& output : response.outputs) {
        if (windows_.contains(output.name)) output.data = {};
      }
      if (response.last) reservation_.reset();
      on_response_(std::move(response));
    }
  }

  Result<> write_slice(const Response& response) {
    if (copies_.empty()) TRY(plan_copies(response));
    return copy_slice(copies_, &Window::write, cancellation_);
  }

  Result<> plan_copies(const Response& response) {
    for (const Tensor& output : response.outputs) {
      const auto found = windows_.find(output.name);
      if (found == windows_.end()) continue;
      if (output.data.size() > found->second.size()) {
        return fail(Code::invalid_argument,
                    "the shared memory for output '{}' has {} bytes, and should be at least {} bytes to hold "
                    "the results",
                    output.name, found->second.size(), output.data.size());
      }
      copies_.push_back({found->second, output.data.view()});
    }
    return {};
  }

  std::move_only_function<void(Response&&)> on_response_;
  const std::stop_token cancellation_;
  const Windows windows_;
  std::shared_ptr<void> reservation_;  // For the request's inputs, which live until its last response.
  Loop& loop_;
  bool on_loop_ = false;  // Once set, the members below belong to the loop.
  std::list<Response> waiting_;
  std::vector<Copy<const char>> copies_;  // Of the first that is waiting.
};

/// A request whose inputs are being filled. Nobody else sees them until that is done.
struct Reading {
  RequestPtr request;
  Loop& loop;
  Loop::Task on_submitted;
  std::vector<Copy<char>> copies;

  Result<> prepare(const SharedTensors& tensors, server::Server& server) {
    TRY(server.repository().find(request->model, request->version));  // The first thing to put right.
    server::SharedMemory& memory = server.shared_memory();
    OutputWriter::Windows outputs;
    for (const auto& [position, place] : tensors.outputs) {
      outputs.emplace(request->outputs[position].name, TRY(find_window(memory, place)));
    }
    for (const SharedTensor& input : tensors.inputs) {
      copies.push_back({TRY(find_window(memory, input.place))});
    }

    // A request of a few bytes can name gigabytes, and no queue has counted them yet.
    auto reservation = TRY(memory.reserve(tensors.input_bytes(), server.options().models.memory_limit / 2));
    for (std::size_t at = 0; at < copies.size(); ++at) {
      MutableBuffer data(copies[at].window.size());
      copies[at].bytes = data.as<char>();
      request->inputs[tensors.inputs[at].position].data = std::move(data).freeze();
    }
    const auto writer =
        std::make_shared<OutputWriter>(*request, std::move(outputs), std::move(reservation), loop);
    request->on_response = [writer](Response&& response) { writer->take(std::move(response)); };
    return {};
  }

  void read() && {
    const Result<> copied = copy_slice(copies, &Window::read, request->cancellation);
    if (!copied || copies.empty()) return end(copied);
    Loop& own_loop = loop;
    own_loop.post([rest = std::move(*this)]() mutable { std::move(rest).read(); });
  }

  void end(const Result<>& outcome) {
    outcome ? loop.submit(std::move(request)) : refuse(*request, outcome.error());
    on_submitted();
  }
};

}  // namespace

void submit_shared(RequestPtr request, const SharedTensors& tensors, server::Server& server, Loop& loop,
                   Loop::Task on_submitted) {
  Reading reading{std::move(request), loop, std::move(on_submitted)};
  const Result<> prepared = within_memory([&] { return reading.prepare(tensors, server); });
  prepared ? std::move(reading).read() : reading.end(prepared);
}

}  // namespace despina::net
