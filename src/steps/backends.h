#pragma once

#include <algorithm>
#include <memory>

#include "config/model_config.h"
#include "engine/engine.h"

// The backends that are part of despina, one to a file. `docs/built-in-backends.md` says what each does.

namespace despina::steps {

using Loaded = Result<std::unique_ptr<engine::Engine>>;

Loaded load_identity(const config::ModelConfig& config, const engine::ModelSource& source, engine::Services);
Loaded load_iterative_sequence(const config::ModelConfig& config, const engine::ModelSource& source,
                               engine::Services);
Loaded load_repeat(const config::ModelConfig& config, const engine::ModelSource& source, engine::Services);
Loaded load_sequence(const config::ModelConfig& config, const engine::ModelSource& source, engine::Services);

/// The most responses that one request can ask for.
inline constexpr std::size_t max_responses = 1 << 20;

/// `count` times the same number.
template <class Number>
Buffer filled(std::size_t count, Number value) {
  MutableBuffer buffer(count * sizeof value);
  std::ranges::fill(buffer.as<Number>(), value);
  return std::move(buffer).freeze();
}

}  // namespace despina::steps
