#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace despina::telemetry {

struct TraceLevel {
  bool timestamps = false;
  bool tensors = false;

  bool is_off() const { return !timestamps && !tensors; }
};

/// What clients may change while the server runs.
struct TraceSettings {
  static constexpr std::int32_t unlimited = -1;

  TraceLevel level;
  std::uint32_t rate = 1000;        ///< Every so many requests, one is traced.
  std::int32_t count = unlimited;   ///< Traces still to take.
  std::uint32_t log_frequency = 0;  ///< Traces in each numbered file; 0 for one file.
};

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

struct CollectorOptions {
  std::string url = "http://localhost:4318/v1/traces";
  NamedTexts headers;
  std::string certificates;  ///< A PEM file of authorities to trust instead of the system's.
  NamedTexts resource;  ///< The attributes that describe this server. Of two with one name, the last counts.
  std::size_t max_queued_spans = 2048;
  std::size_t max_batch_spans = 512;
  std::uint32_t delay_ms = 5000;
};

/// What the command line says of tracing.
struct TraceOptions {
  bool allow_updates = false;
  TraceSettings settings;
  std::string file;
  std::optional<CollectorOptions> collector;  ///< If set, traces go here instead of the file.

  bool has_destination() const { return collector || !file.empty(); }
};

}  // namespace despina::telemetry
