#include "grpc/service.h"

#include "grpc/describing_methods.h"
#include "grpc/infer_calls.h"
#include "grpc/infer_codec.h"
#include "grpc/reflection.h"
#include "grpc/session.h"

namespace despina::grpc {

net::ProtocolFactory kserve_service(const server::Server& server, std::size_t max_input_size,
                                    bool compress_responses) {
  const MessageRule tensors{max_message_size, max_input_size, raw_input_field};
  std::vector<Method> methods{
      {"/inference.GRPCInferenceService/ModelInfer", start_model_infer, tensors, compress_responses},
      {"/inference.GRPCInferenceService/ModelStreamInfer",
       [&server](Stream& stream) { return start_model_stream_infer(stream, server); }, tensors,
       compress_responses},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", start_reflection},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", start_reflection},
  };
  methods.append_range(describing_methods(server));
  const auto service = std::make_shared<const Service>(std::move(methods), server.options().access);
  return [service](net::Connection& connection) { return std::make_shared<Session>(connection, service); };
}

}  // namespace despina::grpc
