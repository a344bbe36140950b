#include "grpc/infer_calls.h"

#include <deque>

#include "grpc/infer_codec.h"

namespace despina::grpc {
namespace {

/// Submits `request` for `call`, which gets `on_response(response, context...)` on its loop while it lives.
template <class CallType>
void submit(RequestPtr request, Stream& stream, std::weak_ptr<CallType> call, auto... context) {
  request->deadline = stream.deadline();
  request->cancellation = stream.cancellation();
  request->on_response = [&loop = stream.loop(), call = std::move(call), context...](Response&& response) {
    loop.deliver([call, context..., response = std::move(response)]() mutable {
      if (const auto waiting = call.lock()) waiting->on_response(std::move(response), context...);
    });
  };
  stream.loop().submit(std::move(request));
}

class ModelInfer final : public UnaryCall, public std::enable_shared_from_this<ModelInfer> {
 public:
  using UnaryCall::UnaryCall;

  void on_response(Response response) {
    if (response.error) return stream().finish(std::unexpected(*std::move(response.error)));
    answer(encode_infer_response(std::move(response)));
  }

 private:
  Result<> on_request(Message message) override {
    auto request = std::make_unique<Request>();
    TRY(decode_infer_request(std::move(message), *request));
    submit(std::move(request), stream(), weak_from_this());
    return {};
  }
};

/// Requests run side by side. Ordinary models' answers go out in the order of the requests, and those of
/// decoupled models as they come.
class ModelStreamInfer final : public Call, public std::enable_shared_from_this<ModelStreamInfer> {
 public:
  struct Ticket {
    std::optional<std::uint64_t> place;   ///< In the order of answers; none for a decoupled model.
    std::optional<std::int64_t> version;  ///< As the client sent it.
    bool wants_empty_final = false;
    std::size_t bytes = 0;
  };

  ModelStreamInfer(Stream& stream, const server::Server& server) : stream_(stream), server_(server) {}

  void on_response(Response response, Ticket ticket) {
    if (response.last) {
      --open_requests_;
      bytes_in_hand_ -= ticket.bytes;
    }
    const bool is_bare_end = !ticket.place && response.last && !response.error && response.outputs.empty();
    if (is_bare_end || (response.error && !response.refused)) response.version = ticket.version;
    if (ticket.place) {
      in_order_[*ticket.place - first_place_] = std::move(response);
      for (; !in_order_.empty() && in_order_.front(); in_order_.pop_front(), ++first_place_) {
        send(*std::move(in_order_.front()));
      }
    } else if (!is_bare_end || ticket.wants_empty_final) {
      send(std::move(response));
    }
    stream_.resume_requests();
    finish_if_done();
  }

 private:
  static constexpr std::size_t max_requests_in_hand = 1024;
  static constexpr std::size_t max_bytes_in_hand = 256 << 20;

  Result<> on_message(Message message) override {
    auto request = std::make_unique<Request>();
    Ticket ticket;
    const Result<> prepared = prepare(std::move(message), *request, ticket);
    ++open_requests_;
    bytes_in_hand_ += ticket.bytes;
    if (!request->accepts_many_responses) {
      ticket.place = first_place_ + in_order_.size();
      in_order_.emplace_back();
    }
    if (prepared) {
      submit(std::move(request), stream_, weak_from_this(), ticket);
    } else {
      on_response({.id = request->id, .error = prepared.error(), .refused = true}, ticket);
    }
    return {};
  }

  Result<> prepare(Message message, Request& request, Ticket& ticket) const {
    ticket.wants_empty_final = TRY(decode_infer_request(std::move(message), request)).empty_final_response;
    if (draining_) return shutting_down();
    ticket.version = request.version;
    for (const Tensor& input : request.inputs) ticket.bytes += input.data.size();
    // Only a request with no place in the order may get several responses, whatever is loaded meanwhile.
    request.accepts_many_responses =
        TRY(server_.repository().find(request.model, request.version))->config().decoupled;
    return {};
  }

  void on_end_of_requests() override {
    requests_ended_ = true;
    finish_if_done();
  }

  void on_drain() override {
    draining_ = true;
    finish_if_done();
  }

  bool is_saturated() const override {
    return std::max(open_requests_, in_order_.size()) >= max_requests_in_hand ||
           bytes_in_hand_ >= max_bytes_in_hand;
  }

  void send(Response response) {
    if (response.error && !response.refused && stream_.ends_on_error()) {
      return stream_.finish(std::unexpected(*std::move(response.error)));
    }
    stream_.send(encode_stream_response(std::move(response)));
  }

  void finish_if_done() {
    if (open_requests_ > 0) return;
    if (requests_ended_) stream_.finish({});
    if (draining_) stream_.finish(shutting_down());
  }

  Stream& stream_;
  const server::Server& server_;
  std::deque<std::optional<Response>> in_order_;
  std::uint64_t first_place_ = 0;
  std::size_t open_requests_ = 0;
  std::size_t bytes_in_hand_ = 0;
  bool requests_ended_ = false;
  bool draining_ = false;
};

}  // namespace

std::shared_ptr<Call> start_model_infer(Stream& stream) { return std::make_shared<ModelInfer>(stream); }

std::shared_ptr<Call> start_model_stream_infer(Stream& stream, const server::Server& server) {
  return std::make_shared<ModelStreamInfer>(stream, server);
}

}  // namespace despina::grpc
