#pragma once

#include <google/protobuf/message_lite.h>

#include "grpc/call.h"

namespace despina::grpc {

inline Result<> parse(const Message& message, google::protobuf::MessageLite& into) {
  if (into.ParseFromString(message.fields)) return {};
  return fail(Code::invalid_argument, "the request is not a valid {}", into.GetTypeName());
}

inline net::SendQueue serialize(const google::protobuf::MessageLite& message) {
  net::SendQueue bytes;
  bytes.append(message.SerializeAsString());
  return bytes;
}

}  // namespace despina::grpc
