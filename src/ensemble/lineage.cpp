#include "ensemble/lineage.h"

#include <tuple>

namespace despina::ensemble {
namespace {

constexpr const char* id_name = "sequence_id";
constexpr const char* start_name = "sequence_start";
constexpr const char* end_name = "sequence_end";

std::shared_ptr<void> both(std::shared_ptr<void> a, std::shared_ptr<void> b) {
  if (!a) return b;
  if (!b) return a;
  return std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<void>>>(std::move(a),
                                                                                   std::move(b));
}

Result<SequenceId> read_id(const Parameter& parameter) {
  if (const auto* number = std::get_if<std::int64_t>(&parameter.value)) {
    return *number == 0 ? SequenceId() : SequenceId(static_cast<std::uint64_t>(*number));
  }
  if (const auto* text = std::get_if<std::string>(&parameter.value)) {
    return text->empty() ? SequenceId() : SequenceId(*text);
  }
  return fail(Code::internal, "a step's response parameter '{}' must be a whole number or text",
              parameter.name);
}

Result<bool> read_flag(const Parameter& parameter) {
  if (const auto* flag = std::get_if<bool>(&parameter.value)) return *flag;
  return fail(Code::internal, "a step's response parameter '{}' must be true or false", parameter.name);
}

}  // namespace

void Lineage::join(Lineage other) {
  if (!unread) unread = std::move(other.unread);
  if (!sequence) sequence = std::move(other.sequence);
}

Result<Lineage> Lineage::after(Response& response, const Request& request) const {
  Lineage next{both(unread, std::move(response.unread)), sequence};
  if (response.parameters.empty()) return next;

  const SequencePosition& before = position(request);
  SequencePosition now = before;
  for (const Parameter& parameter : response.parameters) {
    if (parameter.name == id_name) now.id = TRY(read_id(parameter));
    if (parameter.name == start_name) now.start = TRY(read_flag(parameter));
    if (parameter.name == end_name) now.end = TRY(read_flag(parameter));
  }
  // A nested ensemble repeats what it was given, which must not outweigh a change on another branch.
  if (std::tie(now.id, now.start, now.end) != std::tie(before.id, before.start, before.end)) {
    next.sequence = std::make_shared<const SequencePosition>(std::move(now));
  }
  return next;
}

std::vector<Parameter> sequence_parameters(const SequencePosition& position) {
  Parameter::Value id = std::int64_t{0};
  if (const auto* number = std::get_if<std::uint64_t>(&position.id)) id = static_cast<std::int64_t>(*number);
  if (const auto* text = std::get_if<std::string>(&position.id)) id = *text;
  return {{id_name, std::move(id)}, {start_name, position.start}, {end_name, position.end}};
}

}  // namespace despina::ensemble
