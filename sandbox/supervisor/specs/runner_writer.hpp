#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb {

// Buffered, blocking writing of a runner's socket. Once the runner has gone, every call fails and broken() is true.
class RunnerWriter {
 public:
  // `passed` are fds that go with the first bytes.
  RunnerWriter(int socket, std::vector<int> passed) : socket_(socket), passed_(std::move(passed)) {}

  Result<> write(std::string_view bytes);
  template <class Message>
  Result<> write_message(const Message& message) {
    return write({reinterpret_cast<const char*>(&message), sizeof message});
  }
  Result<> write(wire::Entry entry, std::string_view name = {});
  // Exactly `size` bytes of `file`. If `digest` is not empty they must match it. SIGPIPE must be blocked.
  Result<> copy(int file, uint64_t size, std::string_view digest);
  Result<> flush();
  [[nodiscard]] bool broken() const { return broken_; }

 private:
  Result<> send(std::string_view bytes);
  Result<> send_file(int file, uint64_t& size);

  int socket_;
  std::vector<int> passed_;
  std::string buffer_;
  bool broken_ = false;
};

}  // namespace entomb
