#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

// A trusted process. It starts in /, with every signal blocked and /dev/null for fds 0 to 2.
class Child {
 public:
  // `fds` become 3, 4 and so on, and all others are closed. A bare argv[0] is looked up on the PATH.
  static Result<Child> start(const std::vector<std::string>& argv, char* const* environment, std::span<const int> fds,
                             const char* program = nullptr);

  [[nodiscard]] int pidfd() const { return pidfd_.get(); }
  // Blocks until it has exited. Returns 0 on success, and also if the host program reaped it first.
  int wait();

 private:
  explicit Child(Fd pidfd) : pidfd_(std::move(pidfd)) {}
  Fd pidfd_;
};

}  // namespace entomb
