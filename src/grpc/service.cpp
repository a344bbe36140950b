#include "grpc/service.h"

#include "grpc/describing_methods.h"
#include "grpc/infer_calls.h"
#include "grpc/infer_codec.h"
#include "grpc/reflection.h"
#include "grpc/repository_methods.h"
#include "grpc/session.h"
#include "grpc/telemetry_methods.h"

namespace despina::grpc {

net::ProtocolFactory kserve_service(server::Server& server, std::size_t max_input_size,
                                    bool compress_responses) {
  using server::Group;
  const MessageRule tensors{max_message_size, max_input_size, raw_input_field};
  std::vector<Method> methods{
      {kserve_path("ModelInfer"), {Group::inference}, start_model_infer, tensors, compress_responses},
      {kserve_path("ModelStreamInfer"),
       {Group::inference},
       [&server](Stream& stream) { return start_model_stream_infer(stream, server); },
       tensors,
       compress_responses},
      {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", {Group::metadata}, start_reflection},
      {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", {Group::metadata}, start_reflection},
  };
  methods.append_range(describing_methods(server));
  methods.append_range(repository_methods(server));
  methods.append_range(telemetry_methods(server));
  const auto service = std::make_shared<const Service>(std::move(methods), server.options().access);
  return [service](net::Connection& connection) { return std::make_shared<Session>(connection, service); };
}

}  // namespace despina::grpc
