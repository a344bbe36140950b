#include "http/infer_route.h"

#include <limits>
#include <ranges>

#include "base/text.h"
#include "http/infer_encoder.h"
#include "http/session.h"
#include "net/compression.h"
#include "server/server.h"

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

Result<BodyRule> body_rule(const Head& head, const BodyRule& text_rule) {
  const std::size_t json_size = TRY(declared_json_size(head)).value_or(0);
  if (json_size > text_rule.limit) return text_rule.too_large();
  if (json_size == 0) return text_rule;
  return BodyRule{.limit = max_binary_body_size, .aligned_offset = json_size};
}

Result<> submit(server::Server& server, const Call& call, const Buffer& body) {
  const Head& head = call.head;
  Session& session = call.session;
  const server::ModelRef model{call.name, call.version};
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
                              : decode_raw_request(body, TRY(server.find(model))->config(), *request);
  if (!binary) {
    TRY(server.find(model));  // A wrong name is the first thing to put right.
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
      waiting->reply(within_memory([&] { return reply_to(std::move(response), binary, encoding); }));
    });
  };
  session.loop().submit(std::move(request));
  return {};
}

Result<> infer(server::Server& server, const Call& call, const BodyRule& text_rule) {
  const std::string_view encoding_name = call.head.header("Content-Encoding").value_or("identity");
  const std::optional<Encoding> encoding = net::encoding_from_name(encoding_name);
  if (encoding == Encoding::identity) return submit(server, call, call.body);
  if (!encoding) {
    Reply reply = error_reply(415, std::format("Content-Encoding '{}' is not supported", encoding_name));
    reply.headers = "Accept-Encoding: gzip, deflate\r\n";
    call.session.reply(std::move(reply));
    return {};
  }
  auto plain = net::decompress(call.body.view(), text_rule.limit);
  if (!plain && plain.error().code == Code::too_large) return text_rule.too_large();
  return submit(server, call, padded_body(TRY(std::move(plain))));
}

}  // namespace

Route infer_route(server::Server& server, const BodyRule& text_rule) {
  return {"POST",
          "/v2/models/{model}/infer",
          {server::Group::inference},
          [&server, text_rule](const Call& call) { return infer(server, call, text_rule); },
          [text_rule](const Head& head) { return body_rule(head, text_rule); }};
}

}  // namespace despina::http
