#include "grpc/unary.h"

namespace despina::grpc {
namespace {

using Handler = std::function<Result<>(Message, const Stream&, Answer<net::SendQueue>)>;

class HandledCall final : public UnaryCall, public std::enable_shared_from_this<HandledCall> {
 public:
  HandledCall(Stream& stream, const Handler& handle) : UnaryCall(stream), handle_(handle) {}

 private:
  Result<> on_request(Message message) override {
    return handle_(std::move(message), stream(),
                   [&loop = stream().loop(), call = weak_from_this()](Result<net::SendQueue> outcome) {
                     loop.post([call, outcome = std::move(outcome)]() mutable {
                       if (const auto waiting = call.lock()) waiting->answer(std::move(outcome));
                     });
                   });
  }

  const Handler& handle_;
};

}  // namespace

Method unary_method(std::string_view rpc, server::Purpose purpose, Handler handle) {
  return {kserve_path(rpc), purpose, [handle = std::move(handle)](Stream& stream) {
            return std::make_shared<HandledCall>(stream, handle);
          }};
}

}  // namespace despina::grpc
