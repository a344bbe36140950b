#include <bit>
#include <cmath>
#include <random>

#include "http/infer_decoder.h"
#include "http/json_writer.h"
#include "http/request_reader.h"
#include "tensor/string_elements.h"
#include "testing/property.h"

namespace despina::http {
namespace {

using testing::pick;

std::string json_of(const Tensor& tensor) {
  std::string json;
  append_json_array(json, tensor);
  return json;
}

template <class T>
Tensor tensor_of(DataType type, const std::vector<T>& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  return {"x", type, {std::ssize(values)}, Buffer::copy_of(bytes)};
}

Buffer through_json(const Tensor& tensor) {
  const Buffer body =
      padded_body(std::format(R"({{"inputs":[{{"name":"x","datatype":"{}","shape":{},"data":{}}}]}})",
                              wire_name(tensor.type), to_string(tensor.shape), json_of(tensor)));
  Request request;
  const auto decoded = decode_infer_request(body, body.size(), request);
  if (!decoded) RC_FAIL(decoded.error().message);
  return request.inputs.at(0).data;
}

PROPERTY(JsonTensors, EveryNumberSurvivesARoundTripBitForBit) {
  const auto type = static_cast<DataType>(pick(2, 14));
  visit_element_type(type, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, std::string_view> && !std::is_same_v<T, bool>) {
      std::vector<T> values;
      while (values.size() < 50) {
        std::array<char, sizeof(T)> bytes{};
        for (char& byte : bytes) byte = static_cast<char>(pick(0, 255));
        const T value = std::bit_cast<T>(bytes);
        if (!std::isnan(static_cast<Arithmetic<T>>(value))) {
          values.push_back(value);
        }
      }
      const Tensor tensor = tensor_of(type, values);
      RC_ASSERT(through_json(tensor).view() == tensor.data.view());
    }
  });
}

PROPERTY(JsonTensors, AnyAsciiSurvivesARoundTrip) {
  std::string text(pick(0, 40), '\0');
  for (char& c : text) c = static_cast<char>(pick(0, 127));
  std::string data;
  append_string_element(data, text + "é");
  RC_ASSERT(through_json({"x", DataType::bytes, {1}, Buffer::copy_of(data)}).view() == data);
}

PROPERTY(InferDecoder, AnyRowOfTokensIsRefusedAsAClientsMistakeOrRead) {
  constexpr std::array tokens{"{",
                              "}",
                              "[",
                              "]",
                              ",",
                              ":",
                              "1",
                              "NaN",
                              "null",
                              R"("x")",
                              R"("inputs":)",
                              R"("data":)",
                              R"("shape":[1],)",
                              R"("datatype":"FP32",)",
                              R"("parameters":)",
                              R"("inputs":[{"name":"x",)"};
  std::mt19937 random(pick(0, 1'000'000));
  const auto some_tokens = [&] {
    std::string text;
    for (std::size_t count = random() % 10; count > 0; --count) text += tokens[random() % tokens.size()];
    return text;
  };
  for (int attempt = 0; attempt < 300; ++attempt) {
    const std::string json = '{' + some_tokens() + '}';
    Request request;
    const auto decoded = decode_infer_request(padded_body(json + some_tokens()), json.size(), request);
    RC_ASSERT(decoded.has_value() || decoded.error().code == Code::invalid_argument);
  }
}

TEST(JsonTensors, FloatsAreSpeltAsTritonSpellsThem) {
  EXPECT_EQ(json_of(tensor_of<float>(DataType::fp32, {0.1F, 3, -0.0F, NAN, INFINITY, -INFINITY})),
            "[0.10000000149011612,3.0,-0.0,NaN,Infinity,-Infinity]");
}

PROPERTY(RequestReader, PipelinedRequestsComeOutWholeHoweverTheBytesAreCut) {
  std::vector<std::string> bodies(pick(1, 4));
  std::string stream;
  for (std::string& body : bodies) {
    body = std::string(pick(1, 300), static_cast<char>(pick(0, 127)));
    stream +=
        pick(0, 1) == 0
            ? std::format("POST /a HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", body.size(), body)
            : std::format("POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n0\r\n\r\n",
                          body.size(), body);
  }

  RequestReader reader;
  std::vector<std::string> received;
  bool in_body = false;
  for (std::string_view rest = stream; !rest.empty();) {
    const std::span<char> space = reader.space();
    const std::size_t count = rest.copy(space.data(), std::min<std::size_t>(space.size(), pick(1, 200)));
    rest.remove_prefix(count);
    reader.commit(count);
    while (in_body || (reader.read_head().value() && reader.expect_body({.limit = 300}))) {
      const auto body = reader.read_body().value();
      in_body = !body;
      if (in_body) break;
      received.emplace_back(body->view());
    }
  }
  RC_ASSERT(received == bodies);
  RC_ASSERT(reader.is_idle());
}

TEST(RequestReader, ABinaryTensorIsReadStraightIntoAnAlignedPlace) {
  const std::string json =
      R"({"inputs":[{"name":"x","datatype":"FP32","shape":[1000],"parameters":{"binary_data_size":4000}}]})";
  const std::string start =
      std::format("POST /a HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", json.size() + 4000, json);
  RequestReader reader;
  reader.commit(start.copy(reader.space().data(), start.size()));
  ASSERT_TRUE(reader.read_head().value());
  ASSERT_TRUE(reader.expect_body({.limit = 9999, .aligned_offset = json.size()}));
  ASSERT_FALSE(reader.read_body().value());
  const std::span<char> socket_writes_here = reader.space();
  std::ranges::fill(socket_writes_here, 0);
  reader.commit(socket_writes_here.size());

  Request request;
  ASSERT_TRUE(decode_infer_request(*reader.read_body().value(), json.size(), request));
  EXPECT_EQ(request.inputs.at(0).data.data(), socket_writes_here.data());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(socket_writes_here.data()) % MutableBuffer::alignment, 0U);
}

}  // namespace
}  // namespace despina::http
