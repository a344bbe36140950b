#include "http/infer_route.h"

#include <limits>
#include <ranges>

#include "base/text.h"
#include "http/infer_encoder.h"
#include "net/compression.h"

namespace despina::http {
namespace {

using net::Encoding;

constexpr std::size_t max_binary_body_size = std::numeric_limits<std::int32_t>::max();

Result<std::optional<std::size_t>> declared_json_size(const Head& head) {
  const auto text = head.header(json_size_header);
  if (!text) return std::nullopt;
  if (const auto size = parse_number<std::size_t>(*text)) return size;
  return fail(Code::invalid_argument, "{} is '{}', which is not a byte count", json_size_header, *text);
}

/// The entry with the highest weight among those we have, or the first of several.
Encoding preferred_encoding(std::string_view accepted) {
  Encoding best = Encoding::identity;
  double best_weight = 0;
  for (const auto part : std::views::split(accepted, ',')) {
    const std::string_view entry(part);
    const auto encoding = net::encoding_from_name(trim(entry.substr(0, entry.find(';'))));
    const std::size_t q = entry.find("q=");
    const double weight =
        q == std::string_view::npos ? 1 : parse_number<double>(trim(entry.substr(q + 2))).value_or(0);
    if (encoding && weight > best_weight) std::tie(best, best_weight) = std::pair(*encoding, weight);
  }
  return best;
}

Result<Reply> reply_to(Response response, const BinaryOutputs& binary, Encoding encoding) {
  if (response.error) return std::unexpected(*std::move(response.error));
  Reply reply = encode_infer_response(std::move(response), binary);
  if (encoding != Encoding::identity) {
    reply.body = net::compress(std::move(reply.body), encoding);
    reply.headers.append("Content-Encoding: ").append(net::to_string(encoding)).append("\r\n");
  }
  return reply;
}

}  // namespace

Result<BodyRule> InferRoute::body_rule(const Head& head) const {
  const std::size_t json_size = TRY(declared_json_size(head)).value_or(0);
  if (json_size > text_rule_.limit) return text_rule_.too_large();
  if (json_size == 0) return text_rule_;
  return BodyRule{.limit = max_binary_body_size, .aligned_offset = json_size};
}

void InferRoute::handle(server::ModelRef model, const Head& head, Buffer body, Session& session) const {
  const std::string_view encoding_name = head.header("Content-Encoding").value_or("identity");
  const std::optional<Encoding> encoding = net::encoding_from_name(encoding_name);
  if (!encoding) {
    Reply reply = error_reply(415, std::format("Content-Encoding '{}' is not supported", encoding_name));
    reply.headers = "Accept-Encoding: gzip, deflate\r\n";
    return session.reply(std::move(reply));
  }
  if (*encoding != Encoding::identity) {
    auto plain = net::decompress(body.view(), text_rule_.limit);
    if (!plain && plain.error().code == Code::too_large) plain = text_rule_.too_large();
    if (!plain) return session.reply(error_reply(plain.error()));
    body = padded_body(*std::move(plain));
  }
  if (const auto submitted = submit(model, head, body, session); !submitted) {
    session.reply(error_reply(submitted.error()));
  }
}

Result<> InferRoute::submit(server::ModelRef model, const Head& head, const Buffer& body,
                            Session& session) const {
  auto request = std::make_unique<Request>();
  request->model = model.name;
  request->version = TRY(parse_version(model.version));
  request->cancellation = session.cancellation();

  const std::size_t json_size = TRY(declared_json_size(head)).value_or(body.size());
  if (json_size > body.size()) {
    return fail(Code::invalid_argument, "{} is {}, but the body has only {} bytes", json_size_header,
                json_size, body.size());
  }
  auto binary = json_size > 0 ? decode_infer_request(body, json_size, *request)
                              : decode_raw_request(body, TRY(server_.find(model))->config(), *request);
  if (!binary) {
    TRY(server_.find(model));  // A wrong name is the first thing to put right.
    return std::unexpected(std::move(binary).error());
  }

  request->on_response = [&loop = session.loop(), client = session.weak_from_this(),
                          binary = *std::move(binary),
                          encoding = preferred_encoding(head.header("Accept-Encoding").value_or(""))](
                             Response&& response) mutable {
    loop.deliver([client = std::move(client), binary = std::move(binary), encoding,
                  response = std::move(response)]() mutable {
      const auto waiting = client.lock();
      if (!waiting) return;
      auto reply = within_memory([&] { return reply_to(std::move(response), binary, encoding); });
      waiting->reply(reply ? *std::move(reply) : error_reply(reply.error()));
    });
  };
  session.loop().submit(std::move(request));
  return {};
}

}  // namespace despina::http
