#include "sandbox/host/plan_writer.hpp"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {
constexpr size_t block_size = size_t{64} << 10;
}

Result<> PlanWriter::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    broken_ = sent < 0 && (errno == EPIPE || errno == ECONNRESET);
    if (sent < 0) return os_error("cannot reach the sandbox");
    bytes.remove_prefix(static_cast<size_t>(sent));
  }
  return success();
}

Result<> PlanWriter::flush() {
  ENTOMB_TRY(send(buffer_));
  buffer_.clear();
  return success();
}

Result<> PlanWriter::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > block_size) ENTOMB_TRY(flush());
  if (bytes.size() > block_size) return send(bytes);
  buffer_ += bytes;
  return success();
}

Result<> PlanWriter::write(wire::Entry entry, std::string_view name) {
  entry.name_size = static_cast<uint32_t>(name.size());
  ENTOMB_TRY(write({reinterpret_cast<const char*>(&entry), sizeof entry}));
  return write(name);
}

// Sends what it can without copying. Whatever stops it is met again, and reported, by the ordinary path.
Result<> PlanWriter::send_file(int file, uint64_t& size) {
  ENTOMB_TRY(flush());
  for (ssize_t sent = 0; size > 0 && (sent = ::sendfile(socket_, file, nullptr, size)) > 0;) {
    size -= static_cast<uint64_t>(sent);
  }
  return success();
}

Result<> PlanWriter::copy(int file, uint64_t size, std::string_view digest) {
  if (digest.empty() && size > block_size) ENTOMB_TRY(send_file(file, size));
  Sha256 hash;
  std::array<char, block_size> block;
  while (size > 0) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file, block.data(), std::min<uint64_t>(size, block.size())));
    if (count < 0) return os_error("cannot read it");
    if (count == 0) return Error{"system", "it shrank while it was being read"};
    const std::string_view bytes(block.data(), static_cast<size_t>(count));
    if (!digest.empty()) hash.add(bytes);
    ENTOMB_TRY(write(bytes));
    size -= bytes.size();
  }
  return digest.empty() ? success() : match_digest(hash.finish(), digest);
}

}  // namespace entomb
