#include "sandbox/supervisor/specs/runner_writer.hpp"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "sandbox/supervisor/spawn/launcher_process.hpp"

namespace entomb {
namespace {
constexpr size_t block_size = size_t{64} << 10;
}

Result<> RunnerWriter::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = !passed_.empty()
                             ? send_to_launcher(socket_, bytes, std::exchange(passed_, {}))
                             : TEMP_FAILURE_RETRY(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    broken_ = sent < 0 && (errno == EPIPE || errno == ECONNRESET);
    if (sent < 0) return os_error("cannot reach the sandbox");
    bytes.remove_prefix(static_cast<size_t>(sent));
  }
  return success();
}

Result<> RunnerWriter::flush() {
  ENTOMB_TRY(send(buffer_));
  buffer_.clear();
  return success();
}

Result<> RunnerWriter::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > block_size) ENTOMB_TRY(flush());
  if (bytes.size() > block_size) return send(bytes);
  buffer_ += bytes;
  return success();
}

Result<> RunnerWriter::write(wire::Entry entry, std::string_view name) {
  entry.name_size = static_cast<uint32_t>(name.size());
  ENTOMB_TRY(write_message(entry));
  return write(name);
}

// Sends what it can without copying. Whatever stops it is met again, and reported, by the ordinary path.
Result<> RunnerWriter::send_file(int file, uint64_t& size) {
  ENTOMB_TRY(flush());
  for (ssize_t sent = 0; size > 0 && (sent = ::sendfile(socket_, file, nullptr, size)) > 0;) {
    size -= static_cast<uint64_t>(sent);
  }
  return success();
}

Result<> RunnerWriter::copy(int file, uint64_t size, std::string_view digest) {
  if (digest.empty() && size > block_size) ENTOMB_TRY(send_file(file, size));
  const auto sink = [this](std::string_view bytes) { return write(bytes); };
  if (digest.empty()) return read_exactly(file, size, sink);
  ENTOMB_LET(const std::string actual, read_hashed(file, size, sink));
  return match_digest(actual, digest);
}

}  // namespace entomb
