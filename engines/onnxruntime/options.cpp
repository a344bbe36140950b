#include "options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <ranges>

#include <nlohmann/json.hpp>

#include "failure.h"

namespace despina::onnx {
namespace {

using Json = nlohmann::json;
using Strings = std::map<std::string, std::string>;

/// Values that were written as text. An empty one counts as left out.
class Settings {
 public:
  Settings(std::string_view kind, Strings values) : kind_(kind), values_(std::move(values)) {}

  std::string text(const std::string& key) const { return values_.contains(key) ? values_.at(key) : ""; }

  std::uint32_t number(const std::string& key, std::uint32_t max) const {
    const std::string value = text(key);
    if (value.empty()) return 0;
    std::uint32_t number = 0;
    const char* end = value.data() + value.size();
    const auto [stop, error] = std::from_chars(value.data(), end, number);
    if (error != std::errc{} || stop != end || number > max) {
      throw refusal(key, std::format("a whole number from 0 to {}", max));
    }
    return number;
  }

  std::optional<bool> flag(const std::string& key) const {
    std::string value = text(key);
    for (char& letter : value) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (value.empty()) return std::nullopt;
    if (value == "1" || value == "true" || value == "on") return true;
    if (value == "0" || value == "false" || value == "off") return false;
    throw refusal(key, "true or false");
  }

  Failure refusal(const std::string& key, std::string_view wanted) const {
    return {DESPINA_INVALID_ARGUMENT, "{} '{}' is '{}', but must be {}", kind_, key, text(key), wanted};
  }

 private:
  std::string_view kind_;
  Strings values_;
};

template <class T>
T value_at(const Json& config, const char* path, T absent = {}) {
  return config.value(Json::json_pointer(path), std::move(absent));
}

Settings parameters_of(const Json& config) {
  Strings values;
  for (const auto& [key, parameter] : value_at<Json::object_t>(config, "/parameters")) {
    values[key] = parameter.value("string_value", "");
  }
  return {"parameter", std::move(values)};
}

GraphOptimizationLevel level_of(const Json& config) {
  switch (value_at<int>(config, "/optimization/graph/level")) {
    case -1:
      return ORT_ENABLE_BASIC;
    case 1:
      return ORT_ENABLE_EXTENDED;
    case 2:
      return ORT_DISABLE_ALL;
    default:
      return ORT_ENABLE_ALL;
  }
}

std::optional<Strings> openvino_of(const Json& config) {
  std::optional<Strings> parameters;
  for (const Json& accelerator :
       value_at<Json::array_t>(config, "/optimization/execution_accelerators/cpu_execution_accelerator")) {
    const std::string name = accelerator.value("name", "");
    if (name != "openvino") {
      throw Failure(DESPINA_INVALID_ARGUMENT,
                    "unknown cpu_execution_accelerator '{}': the only one is 'openvino'", name);
    }
    parameters = accelerator.value("parameters", Strings{});
  }
  return parameters;
}

/// The parameter lists arenas as in "cpu:0;gpu:0".
bool shrinks_cpu_arena(const Settings& parameters) {
  const std::string key = "memory.enable_memory_arena_shrinkage";
  const std::string arenas = parameters.text(key);
  bool cpu = false;
  for (const auto piece : std::views::split(arenas, ';')) {
    const std::string_view arena(piece);
    const std::string_view device = arena.substr(0, arena.find(':'));
    const bool numbered = arena.find_first_not_of("0123456789", device.size() + 1) == std::string_view::npos;
    if (!numbered || (device != "cpu" && device != "gpu")) {
      throw parameters.refusal(key, "a list such as 'cpu:0' or 'cpu:0;gpu:0'");
    }
    cpu |= device == "cpu";
  }
  return cpu;
}

Memory memory_of(const Settings& parameters) {
  const Memory pooled = shrinks_cpu_arena(parameters) ? Memory::shrinking_arena : Memory::scratch;
  return parameters.flag("enable_mem_arena").value_or(true) ? pooled : Memory::heap;
}

}  // namespace

Options read_options(std::string_view config_json, std::string_view settings_json) {
  const Json config = Json::parse(config_json);
  const Settings parameters = parameters_of(config);
  const Settings backend("backend setting", Json::parse(settings_json).get<Strings>());
  // The host's thread budget already is a pool for all models, so only the counts are taken from it.
  const Settings& threads = backend.flag("enable-global-threadpool").value_or(false) ? backend : parameters;

  return {
      .library = backend.text("library"),
      .intra_op_threads = threads.number("intra_op_thread_count", Options::max_threads),
      .inter_op_threads = threads.number("inter_op_thread_count", Options::max_threads),
      .parallel = parameters.number("execution_mode", 1) == 1,
      .memory = memory_of(parameters),
      .memory_pattern = parameters.flag("enable_mem_pattern").value_or(false),
      .device_allocator_for_initializers =
          parameters.flag("session.use_device_allocator_for_initializers").value_or(false),
      .level = level_of(config),
      .op_libraries = value_at<std::vector<std::string>>(config, "/model_operations/op_library_filename"),
      .openvino = openvino_of(config),
  };
}

}  // namespace despina::onnx
