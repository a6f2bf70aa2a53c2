#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/files.hpp"

struct sha256_ctx;

namespace entomb {

class Sha256 {
 public:
  Sha256();
  ~Sha256();
  void add(std::string_view bytes);
  // "sha256:" and 64 hex digits. Call once.
  std::string finish();

 private:
  std::unique_ptr<sha256_ctx> state_;
};

std::string digest_of(std::string_view bytes);
// read_exactly(), returning the digest of what was read.
Result<std::string> read_hashed(int fd, uint64_t size, const ByteSink& sink);
bool is_digest(std::string_view text);
Result<> match_digest(std::string_view actual, std::string_view expected);

// `bytes` bytes from the kernel's generator, in hex.
std::string random_hex(size_t bytes);

}  // namespace entomb
