#include "repository/upload.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <ranges>

#include "config/read.h"

namespace despina::repository {
namespace {

namespace fs = std::filesystem;

Result<> check_paths(const Upload::Files& files) {
  if (files.size() > Upload::max_files) {
    return fail(Code::too_large, "the request carries more than {} files", Upload::max_files);
  }
  for (const std::string& path : std::views::keys(files)) {
    if (path.size() > Upload::max_path_bytes) {
      return fail(Code::invalid_argument, "a file's path is longer than {} bytes", Upload::max_path_bytes);
    }
    if (!config::stays_inside(path) || !fs::path(path).lexically_normal().has_filename()) {
      return fail(Code::invalid_argument,
                  "'file:{}' names no file within the model's folder; write it as in 'file:1/model.onnx'",
                  path);
    }
  }
  return {};
}

Result<> write_file(const fs::path& file, std::string_view content) {
  std::error_code error;
  create_directories(file.parent_path(), error);
  if (!error) {
    std::ofstream output(file, std::ios::binary);
    output << content << std::flush;
    if (output) return {};
    error.assign(errno, std::generic_category());
  }
  const bool paths_are_bad = error == std::errc::not_a_directory || error == std::errc::is_a_directory ||
                             error == std::errc::file_exists || error == std::errc::filename_too_long;
  return fail(paths_are_bad ? Code::invalid_argument : Code::unavailable, "{}", error.message());
}

}  // namespace

Result<std::shared_ptr<const Upload>> Upload::write(const std::string& model, const Files& files) {
  TRY(check_paths(files));
  std::error_code error;
  std::string parent = fs::temp_directory_path(error) / "despina-upload-XXXXXX";
  if (!error && mkdtemp(parent.data()) == nullptr) error.assign(errno, std::generic_category());
  if (error) {
    return fail(Code::unavailable, "cannot make a folder for the files: {}; set TMPDIR to a writable one",
                error.message());
  }
  std::shared_ptr<const Upload> upload(new Upload(fs::path(parent) / model));
  for (const auto& [path, content] : files) {
    TRY(write_file(upload->folder() / path, content)
            .transform_error(prefixed(std::format("cannot write 'file:{}': ", path))));
  }
  return upload;
}

Upload::~Upload() {
  std::error_code ignored;
  remove_all(folder_.parent_path(), ignored);
}

}  // namespace despina::repository
