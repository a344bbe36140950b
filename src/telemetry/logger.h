#pragma once

#include <format>
#include <functional>
#include <source_location>
#include <string>
#include <string_view>

namespace despina::telemetry {

enum class Level { verbose, info, warning, error };

struct LogOptions {
  enum class Format { standard, iso8601, json };
  Format format = Format::standard;
  bool verbose = false;
  bool info = true;
  bool warning = true;
  bool error = true;
  std::string file;  ///< Empty for standard error.
};

/// Writes one line for each message, whatever the message holds. Safe to call from any thread.
class Logger {
 public:
  /// Gets whole lines, with their line end, from any thread.
  using Output = std::function<void(std::string_view line)>;

  Logger(LogOptions options, Output output) : options_(std::move(options)), output_(std::move(output)) {}

  bool enabled(Level level) const;

  void write(Level level, std::string_view message, std::string_view request_id = {},
             std::source_location where = std::source_location::current()) const;

 private:
  LogOptions options_;
  Output output_;
};

}  // namespace despina::telemetry
