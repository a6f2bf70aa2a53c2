#pragma once

#include <chrono>

// flock(2) waits for ever, and the lock's holder may be a process that has been stopped.
namespace entomb {

// How long a holder may keep others waiting without a sign of life.
constexpr std::chrono::seconds lock_patience{10};
// Between two tries for a lock.
constexpr std::chrono::milliseconds lock_pause{1};

// Takes an exclusive lock. If it returns false errno says why, with EWOULDBLOCK for the end of `patience`.
[[nodiscard]] bool lock_within(int fd, std::chrono::seconds patience);

}  // namespace entomb
