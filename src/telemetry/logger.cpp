#include "telemetry/logger.h"

#include <array>
#include <chrono>
#include <utility>

#include <nlohmann/json.hpp>
#include <unistd.h>

namespace despina::telemetry {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t max_message_size = 16384;
constexpr std::size_t max_id_size = 256;
constexpr std::array<std::string_view, 4> level_names{"verbose", "info", "warning", "error"};
constexpr std::string_view level_letters = "IIWE";

// Escaping keeps a client's line ends and terminal codes from posing as lines of ours.
std::string escaped(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

bool Logger::enabled(Level level) const {
  const std::array switches{options_.verbose, options_.info, options_.warning, options_.error};
  return switches[std::to_underlying(level)];
}

void Logger::write(Level level, std::string_view message, std::string_view request_id,
                   std::source_location where) const {
  if (!enabled(level)) return;
  message = message.substr(0, max_message_size);
  request_id = request_id.substr(0, max_id_size);
  const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());

  if (options_.format == LogOptions::Format::json) {
    Json line{{"time", std::format("{:%FT%TZ}", now)},
              {"level", level_names[std::to_underlying(level)]},
              {"message", message}};
    if (!request_id.empty()) line["request_id"] = request_id;
    output_(escaped(line) + '\n');
    return;
  }

  const char letter = level_letters[std::to_underlying(level)];
  const std::string stamp =
      options_.format == LogOptions::Format::iso8601
          ? std::format("{:%FT%TZ} {}", std::chrono::floor<std::chrono::seconds>(now), letter)
          : std::format("{}{:%m%d %T}", letter, now);
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  const std::string text =
      request_id.empty() ? std::string(message) : std::format("[request id: {}] {}", request_id, message);
  output_(std::format("{} {} {}:{}] {}\n", stamp, getpid(), file, where.line(), escaped(text)));
}

}  // namespace despina::telemetry
