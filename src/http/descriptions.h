#pragma once

#include <span>
#include <string>

#include "server/reports.h"

namespace despina::http {

// The JSON bodies of the routes that describe the server and its models.

std::string server_metadata_json(const server::Server& server);
std::string model_metadata_json(const server::ModelMetadata& metadata);
std::string statistics_json(std::span<const telemetry::ModelReport> reports);

}  // namespace despina::http
