#include "repository/checksum.h"

#include <array>
#include <fstream>
#include <span>

#include <openssl/evp.h>

#include "base/text.h"
#include "repository/tasks.h"

namespace despina::repository {
namespace {

Result<std::string> digest_of(const std::filesystem::path& file, const std::string& algorithm,
                              const std::stop_token& stop) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit_ex(context.get(), EVP_get_digestbyname(algorithm.c_str()), nullptr) != 1) {
    return fail(Code::invalid_argument, "unknown checksum algorithm '{}'; use MD5 or SHA256", algorithm);
  }

  // Opening a pipe would wait for a writer for ever.
  std::error_code ignored;
  std::ifstream input;
  if (is_regular_file(file, ignored)) input.open(file, std::ios::binary);
  std::string piece(std::size_t{1} << 16, '\0');
  while (input.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    if (stop.stop_requested()) return shutting_down();
    EVP_DigestUpdate(context.get(), piece.data(), input.gcount());
  }
  if (!input.is_open() || input.bad()) {
    return fail(Code::not_found, "cannot read the file {} for its checksum", file.string());
  }

  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context.get(), bytes.data(), &size);
  std::string digits;
  for (const unsigned char byte : std::span(bytes).first(size)) digits += std::format("{:02x}", byte);
  return digits;
}

}  // namespace

Result<> verify_checksums(const Candidate& candidate, const std::stop_token& stop) {
  for (const auto& [algorithm, file, expected, origin] : candidate.checksums) {
    const std::string actual = TRY(digest_of(candidate.source.location.path / file, algorithm, stop)
                                       .transform_error(prefixed(origin + ": ")));
    if (!equal_ignoring_case(actual, expected)) {
      return fail(Code::invalid_argument,
                  "{}: the {} checksum of {} is {}, not {}; copy the file again, or correct the value",
                  origin, algorithm, file, actual, expected);
    }
  }
  return {};
}

}  // namespace despina::repository
