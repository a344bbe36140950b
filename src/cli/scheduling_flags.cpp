#include "cli/flag_actions.h"
#include "cli/flags.h"

namespace despina::cli {

std::vector<Flag> scheduling_flags(Settings& settings) {
  model::Options& scheduling = settings.server.scheduling;
  return {
      {"threads", "N", "Cores that all models share (those the process may use)",
       set(scheduling.cores, 1, 4096)},
  };
}

}  // namespace despina::cli
