#include "core/base/file_lock.hpp"

#include <sys/file.h>

#include <cerrno>
#include <thread>

namespace entomb {

bool lock_within(int fd, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (::flock(fd, LOCK_EX | LOCK_NB) < 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(lock_pause);
  }
  return true;
}

}  // namespace entomb
