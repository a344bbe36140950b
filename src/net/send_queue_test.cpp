#include "net/send_queue.h"

#include "net/compression.h"
#include "testing/flatten.h"
#include "testing/property.h"

namespace despina::net {
namespace {

using testing::flatten;
using testing::pick;

std::string some_bytes() {
  std::string bytes(pick(0, 1) == 0 ? pick(0, 20) : pick(4000, 9000), '\0');
  int next = pick(0, 250);
  for (char& byte : bytes) byte = static_cast<char>(next++ % 251);
  return bytes;
}

PROPERTY(SendQueue, BehavesLikeOneString) {
  SendQueue queue;
  SendQueue taken;
  std::string expected;
  for (int step = 0; step < 20; ++step) {
    const std::string bytes = some_bytes();
    expected += bytes;
    if (pick(0, 1) == 0) {
      queue.append(std::string_view(bytes));
    } else {
      queue.append(Buffer::copy_of(bytes));
    }
    if (pick(0, 2) == 0) queue.take(pick<std::size_t>(0, queue.size()), &taken);
    RC_ASSERT(taken.size() + queue.size() == expected.size());
  }
  RC_ASSERT(flatten(std::move(taken)) + flatten(std::move(queue)) == expected);
}

TEST(SendQueue, ALargeBufferIsNeverCopied) {
  const Buffer tensor = Buffer::copy_of(std::string(100'000, 'x'));
  SendQueue message;
  message.append(tensor);
  SendQueue socket;
  message.take(message.size(), &socket);
  std::string_view piece;
  EXPECT_EQ(socket.peek({&piece, 1}).front().data(), tensor.data());
}

PROPERTY(Compression, RoundTripsUpToItsLimitAndNoFurther) {
  SendQueue plain;
  for (int piece = pick(0, 30); piece > 0; --piece) plain.append(some_bytes());
  const std::string expected = flatten(plain);
  const std::string packed = flatten(compress(plain, pick(0, 1) == 0 ? Encoding::gzip : Encoding::deflate));
  RC_ASSERT(decompress(packed, expected.size()).value() == expected);
  RC_ASSERT(!decompress(packed.substr(0, packed.size() - 1), expected.size()).has_value());
  if (!expected.empty()) RC_ASSERT(decompress(packed, expected.size() - 1).error().code == Code::too_large);
}

}  // namespace
}  // namespace despina::net
