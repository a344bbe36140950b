#include "runtime.h"

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <utility>

#include <dlfcn.h>

#include "failure.h"

namespace despina::onnx {
namespace {

constexpr const char* remedy =
    "Install it with `pip install --upgrade onnxruntime`, and set DESPINA_ONNXRUNTIME_LIBRARY to the file "
    "onnxruntime/capi/libonnxruntime.so.* in that package";

/// Enough that the runs of most models never wait for a page.
constexpr std::size_t scratch_kept_when_idle = std::size_t{24} << 20;

std::string default_library() {
  const char* named = std::getenv("DESPINA_ONNXRUNTIME_LIBRARY");
  if (named != nullptr && *named != '\0') return named;
  Dl_info plugin{};
  dladdr(reinterpret_cast<void*>(&default_library), &plugin);
  return std::filesystem::path(plugin.dli_fname).replace_filename("libonnxruntime.so");
}

void* open_library(const std::string& path) {
  // The runtime reports to its maker unless this is set before it starts. Its API's switch comes too late.
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  // It looks for its providers beside itself, so a link to it is followed first.
  std::error_code no_such_file;
  const std::string target = std::filesystem::canonical(path, no_such_file);
  void* handle = dlopen((no_such_file ? path : target).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Failure(DESPINA_UNAVAILABLE, "cannot open ONNX Runtime: {}. {}", dlerror(), remedy);
  }
  return handle;
}

/// Each session has a logger of its own. What the runtime says outside a session belongs to no model.
void discard(void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {}

}  // namespace

const Runtime& Runtime::open(const std::string& library, std::size_t memory_limit) {
  static std::mutex mutex;
  static const Runtime* runtime = nullptr;

  const std::scoped_lock lock(mutex);
  const std::string path = library.empty() ? default_library() : library;
  if (runtime != nullptr && runtime->path_ == path) return *runtime;
  void* handle = open_library(path);
  if (runtime == nullptr) runtime = new Runtime(handle, path, memory_limit);
  if (runtime->handle_ != handle) {
    throw Failure(DESPINA_UNAVAILABLE, "cannot use ONNX Runtime from {}: this process already uses {}", path,
                  runtime->path_);
  }
  return *runtime;
}

// Runs may have three quarters of the memory. One that wants more fails, and the server is not killed for it.
Runtime::Runtime(void* handle, std::string path, std::size_t memory_limit)
    : handle_(handle), path_(std::move(path)), allocator_(memory_limit / 4 * 3) {
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle_, "OrtGetApiBase"));
  if (entry == nullptr) throw Failure(DESPINA_UNAVAILABLE, "{} is not ONNX Runtime. {}", path_, remedy);
  version_ = entry()->GetVersionString();
  const OrtApi* api = entry()->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    throw Failure(DESPINA_UNAVAILABLE, "{} is ONNX Runtime {}, but 1.{} or later is needed. {}", path_,
                  version_, ORT_API_VERSION, remedy);
  }
  Ort::InitApi(api);
  version_ += api->GetBuildInfoString();
  environment_ = Ort::Env(ORT_LOGGING_LEVEL_FATAL, "despina", discard, nullptr);
  environment_.DisableTelemetryEvents();
  allocator_.memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  environment_.RegisterAllocator(&allocator_);
}

Runtime::Allocator::Allocator(std::size_t capacity)
    : OrtAllocator{.version = ORT_API_VERSION}, scratch(capacity, scratch_kept_when_idle) {
  // The runtime's kernels do not check for null. They expect std::bad_alloc, as its own allocator throws.
  Alloc = [](OrtAllocator* self, std::size_t size) {
    return static_cast<Allocator*>(self)->scratch.allocate(size);
  };
  Free = [](OrtAllocator* self, void* block) { static_cast<Allocator*>(self)->scratch.free(block); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const Allocator*>(self)->memory;
  };
}

}  // namespace despina::onnx
