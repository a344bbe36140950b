#pragma once

#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>

#include "config/model_config.h"
#include "testing/temporary_folder.h"

namespace despina::config {

/// The folder of a model named "m", whose version 1 has an empty `model.onnx`.
class ModelFolder {
 public:
  ModelFolder() { write("1/model.onnx", ""); }

  std::filesystem::path path() const { return repository_.path() / "m"; }
  std::filesystem::path write(const std::string& file, std::string_view content) const {
    return repository_.write("m/" + file, content);
  }

  /// Reads the model with this config.
  Result<ModelConfig> read(std::string_view config, const ReadOptions& options = {}) const {
    write("config.pbtxt", config);
    return read_model_config(path(), options);
  }

 private:
  testing::TemporaryFolder repository_;
};

/// The lines of the error, if there is one.
template <class T>
std::vector<std::string> problems_in(const Result<T>& result) {
  if (result) return {};
  return result.error().message | std::views::split('\n') | std::ranges::to<std::vector<std::string>>();
}

/// Matches a problem on this line of `config.pbtxt` whose text holds `words`.
inline ::testing::Matcher<std::string> problem(int line, const std::string& words) {
  return ::testing::AllOf(::testing::HasSubstr("config.pbtxt:" + std::to_string(line) + ": "),
                          ::testing::HasSubstr(words));
}

}  // namespace despina::config
