#include "telemetry/json_string.h"

#include <nlohmann/json.hpp>

#include "base/json_text.h"

namespace despina::telemetry {

std::string json_string(std::string_view text) { return json_text(nlohmann::json(text)); }

}  // namespace despina::telemetry
