#include "telemetry/trace_file.h"

#include <fstream>
#include <system_error>
#include <utility>

#include <unistd.h>

#include "telemetry/trace_json.h"

namespace despina::telemetry {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view array_end = "]\n";

std::unexpected<Error> cannot_write(const fs::path& path, int error) {
  return fail(Code::invalid_argument, "cannot write {}: {}", path.string(),
              std::generic_category().message(error));
}

class TraceFile final : public TraceSink {
 public:
  TraceFile(fs::path path, Logger log) : path_(std::move(path)), log_(std::move(log)) {}

  Pace pace() const override {
    return {.capacity = 4 * max_trace_bytes, .batch = 1 << 20, .delay = std::chrono::milliseconds(50)};
  }

  std::size_t weight(const TraceTree& trace) const override { return trace.bytes; }

  Result<> write(std::span<const TraceTree> batch, const std::stop_token& /*hurry*/) override {
    std::vector<const TraceTree*> pending;
    for (const TraceTree& trace : batch) {
      if (!trace.records.front().model.empty()) pending.push_back(&trace);
      numbered_ = trace.log_frequency > 0;
      if (trace.ends_count || (numbered_ && traces_ + pending.size() >= trace.log_frequency)) {
        TRY(append(std::exchange(pending, {})));
        set_aside();
      }
    }
    return append(pending);
  }

  void finish() override {
    if (numbered_) set_aside();
  }

 private:
  Result<> append(const std::vector<const TraceTree*>& traces) {
    if (traces.empty()) return {};
    // The array goes on only in the file as it was left: users delete and empty such files.
    std::error_code ignored;
    const bool goes_on = traces_ > 0 && fs::file_size(path_, ignored) == size_;
    if (!goes_on) traces_ = 0;

    std::ofstream out(path_, goes_on ? std::ios::in : std::ios::trunc);
    if (!out) return cannot_write(path_, errno);
    if (goes_on) out.seekp(-std::ssize(array_end), std::ios::end);
    const Result<> formatted = within_memory([&]() -> Result<> {
      for (const char* before = goes_on ? ",\n" : "["; const TraceTree* trace : traces) {
        write_trace_json(out << std::exchange(before, ",\n"), *trace);
      }
      return {};
    });
    out << array_end;
    out.close();
    if (!out || !formatted) {
      const int error = formatted ? errno : ENOMEM;
      take_back();
      return cannot_write(path_, error);
    }
    size_ = fs::is_regular_file(path_, ignored) ? fs::file_size(path_, ignored) : 0;
    traces_ += traces.size();
    return {};
  }

  /// After the disk or the memory has filled up, the file keeps its earlier traces and stays valid.
  void take_back() const {
    std::error_code error;
    fs::resize_file(path_, traces_ > 0 ? size_ - array_end.size() : 0, error);
    if (!error) std::ofstream(path_, std::ios::app) << (traces_ > 0 ? "" : "[") << array_end;
  }

  void set_aside() {
    std::error_code error;
    if (traces_ == 0 || !fs::is_regular_file(fs::symlink_status(path_, error))) return;
    const fs::path numbered = std::format("{}.{}", path_.string(), files_);
    fs::rename(path_, numbered, error);
    if (!error) {
      ++files_;
      traces_ = 0;
    } else if (!std::exchange(has_warned_, true)) {
      log_.write(Level::warning, std::format("traces stay in {}, which cannot be renamed to {}: {}",
                                             path_.string(), numbered.string(), error.message()));
    }
  }

  const fs::path path_;
  const Logger log_;
  std::uint64_t traces_ = 0;  // In the file.
  std::uintmax_t size_ = 0;
  std::uint64_t files_ = 0;
  bool numbered_ = false;  // The latest trace was meant for a numbered file.
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<TraceSink> trace_file(fs::path path, Logger log) {
  return std::make_unique<TraceFile>(std::move(path), std::move(log));
}

Result<> check_trace_file(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return cannot_write(path, EISDIR);
  const fs::path existing =
      fs::exists(path, ignored) ? path : fs::absolute(path, ignored).parent_path() / ".";
  if (access(existing.c_str(), W_OK) != 0) return cannot_write(path, errno);
  return {};
}

}  // namespace despina::telemetry
