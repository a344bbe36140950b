#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <onnxruntime_cxx_api.h>

#include "cache.h"
#include "graph.h"
#include "session_setup.h"

namespace despina::onnx {

/// What one more session of a graph costs in memory.
enum class Weights {
  slight,  ///< Each session has its own, and they are too small to matter.
  shared,  ///< All sessions use one copy.
  copied,  ///< Each session has its own, and they are large.
};

/// A graph, with a first session that shows it to work.
struct Prepared {
  std::unique_ptr<Graph> graph;
  Weights weights;
  Ort::Session session;
  Packing packing = Packing::packed;
};

/// The thread counts that a model's runs may have.
struct Widths {
  std::uint32_t narrowest;
  std::uint32_t widest;
};

/// Takes the cheapest way from the user's file to a session: a small model as it is, a large one from the
/// cache, which is filled first if need be. Nothing that it gives depends on the user's files.
/// A session that is there to stay is the narrowest. An unpacked one is the widest, for a quick first answer.
Prepared prepare(const SessionSetup& setup, const std::filesystem::path& model, const Cache& cache,
                 Widths widths);

}  // namespace despina::onnx
