#pragma once

#include <stop_token>

#include "repository/loader.h"

namespace despina::repository {

/// The `checksum` repository agent: fails unless each file that the config lists has its digest.
Result<> verify_checksums(const Candidate& candidate, const std::stop_token& stop = {});

}  // namespace despina::repository
