#pragma once

#include <string>

#include "net/send_queue.h"

namespace despina::testing {

inline std::string flatten(net::SendQueue queue) {
  std::string bytes;
  for (std::string_view piece; !queue.peek({&piece, 1}).empty(); queue.take(piece.size())) bytes += piece;
  return bytes;
}

}  // namespace despina::testing
