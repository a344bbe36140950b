#include "telemetry/machine_gauges.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace despina::telemetry {

MachineGauges::MachineGauges(Duration interval) : interval_(interval), previous_(sample_cpu()) {}

MachineGauges::CpuSample MachineGauges::sample_cpu() {
  constexpr int columns = 8;  // Later ones count guests, whose time is in the first two already.
  constexpr int idle = 3;
  constexpr int io_wait = 4;
  CpuSample sample{.taken = Clock::now()};
  std::ifstream stat("/proc/stat");
  std::string label;
  stat >> label;
  std::uint64_t ticks = 0;
  for (int column = 0; column < columns && stat >> ticks; ++column) {
    sample.total += ticks;
    if (column != idle && column != io_wait) sample.busy += ticks;
  }
  return sample;
}

MachineLoad MachineGauges::read() {
  MachineLoad load;
  std::ifstream memory("/proc/meminfo");
  std::uint64_t kibibytes = 0;
  for (std::string name, unit; memory >> name >> kibibytes && std::getline(memory, unit);) {
    if (name == "MemTotal:") load.memory_total_bytes = kibibytes * 1024;
    if (name == "MemAvailable:") load.memory_used_bytes = load.memory_total_bytes - kibibytes * 1024;
  }

  const CpuSample now = sample_cpu();
  const std::scoped_lock lock(mutex_);
  if (now.taken - previous_.taken >= interval_ && now.total > previous_.total) {
    const auto busy = static_cast<double>(now.busy - previous_.busy);
    utilization_ = std::min(1.0, busy / static_cast<double>(now.total - previous_.total));
    previous_ = now;
  }
  load.cpu_utilization = utilization_;
  return load;
}

}  // namespace despina::telemetry
