#include "core/base/digest.hpp"

#include <nettle/sha2.h>
#include <unistd.h>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {
constexpr std::string_view digest_prefix = "sha256:";
}

Sha256::Sha256() : state_(std::make_unique<sha256_ctx>()) { sha256_init(state_.get()); }
Sha256::~Sha256() = default;

void Sha256::add(std::string_view bytes) {
  sha256_update(state_.get(), bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
}

std::string Sha256::finish() {
  std::string sum(SHA256_DIGEST_SIZE, '\0');
  sha256_digest(state_.get(), sum.size(), reinterpret_cast<uint8_t*>(sum.data()));
  return std::string(digest_prefix) + to_hex(sum);
}

std::string digest_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

Result<std::string> read_hashed(int fd, uint64_t size, const ByteSink& sink) {
  Sha256 hash;
  ENTOMB_TRY(read_exactly(fd, size, [&](std::string_view bytes) {
    hash.add(bytes);
    return sink(bytes);
  }));
  return hash.finish();
}

bool is_digest(std::string_view text) {
  return text.starts_with(digest_prefix) && text.size() == digest_prefix.size() + 64 &&
         text.find_first_not_of("0123456789abcdef", digest_prefix.size()) == std::string_view::npos;
}

Result<> match_digest(std::string_view actual, std::string_view expected) {
  if (actual == expected) return success();
  return make_error(ErrorCode::digest_mismatch, "its digest is {}, not {}", actual, expected);
}

std::string random_hex(size_t bytes) {
  std::string raw(bytes, '\0');
  require(::getentropy(raw.data(), raw.size()) == 0, "getentropy failed");
  return to_hex(raw);
}

}  // namespace entomb
