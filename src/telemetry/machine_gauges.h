#pragma once

#include <cstdint>
#include <mutex>

#include "base/clock.h"

namespace despina::telemetry {

/// Figures for the whole machine, not the container, as Triton's dashboards expect.
struct MachineLoad {
  double cpu_utilization = 0;
  std::uint64_t memory_total_bytes = 0;
  std::uint64_t memory_used_bytes = 0;
};

/// Samples when asked, so that an idle server never wakes for it. Safe to call from any thread.
class MachineGauges {
 public:
  /// CPU use is averaged over the time between two reads, which is stretched to at least `interval`.
  explicit MachineGauges(Duration interval);

  MachineLoad read();

 private:
  struct CpuSample {
    TimePoint taken;
    std::uint64_t busy = 0;
    std::uint64_t total = 0;
  };
  static CpuSample sample_cpu();

  Duration interval_;
  std::mutex mutex_;
  CpuSample previous_;
  double utilization_ = 0;
};

}  // namespace despina::telemetry
