#pragma once

#include "despina/engine.h"

namespace despina::engine::abi {

/// The functions that engines call. They keep no state of their own.
const DespinaHost& host();

}  // namespace despina::engine::abi
