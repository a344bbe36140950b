#include "config/model_metrics.h"

#include <cmath>
#include <set>

#include "config/document.h"

namespace despina::config {

std::vector<double> first_response_bounds(const ModelConfig& config) {
  std::set<double> bounds{100, 500, 2000, 5000};
  for (const auto& control : config.document->message.model_metrics().metric_control()) {
    const auto& given = control.histogram_options().buckets();
    if (control.metric_identifier().family() != "nv_inference_first_response_histogram_ms" || given.empty()) {
      continue;
    }
    bounds.clear();
    for (const double bound : given) {
      if (std::isfinite(bound)) bounds.insert(bound);
    }
  }
  return {bounds.begin(), bounds.end()};
}

}  // namespace despina::config
