#include "tests/simulation/world.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/fd.hpp"

namespace entomb::simulation {
namespace {

World* the_world = nullptr;

// True, with errno set, if this call is to fail.
bool fails_with(int error) {
  if (the_world == nullptr || !the_world->call_fails()) return false;
  errno = error;
  return true;
}

}  // namespace

World::World(uint64_t seed, double fault_rate) : random_(seed), fault_rate_(fault_rate) { the_world = this; }
World::~World() { the_world = nullptr; }
World* World::current() { return the_world; }

void World::after(Duration delay, std::weak_ptr<const void> owner, Action action) {
  agenda_.emplace(now_ + delay, Task{std::move(owner), std::move(action)});
}

void World::when_readable(int fd, std::weak_ptr<const void> owner, Action action) {
  watches_.emplace_back(fd, Task{std::move(owner), std::move(action)});
}

bool World::step(Clock::time_point limit) {
  std::erase_if(watches_, [](const auto& watch) { return watch.second.owner.expired(); });
  std::vector<pollfd> states;
  states.reserve(watches_.size());
  for (const auto& [fd, task] : watches_) states.push_back({fd, POLLIN, 0});
  ::poll(states.data(), states.size(), 0);
  for (size_t i = states.size(); i-- > 0;) {
    if (states[i].revents == 0) continue;
    agenda_.emplace(now_ + up_to(one_in(50) ? 100ms : 1ms), std::move(watches_[i].second));
    watches_.erase(watches_.begin() + static_cast<std::ptrdiff_t>(i));
  }
  if (agenda_.empty() || agenda_.begin()->first > limit) {
    now_ = std::max(now_, limit);
    return false;
  }
  const auto next = agenda_.extract(agenda_.begin());
  now_ = std::max(now_, next.key());
  acting_ = true;
  if (!next.mapped().owner.expired()) next.mapped().action();
  acting_ = false;
  return true;
}

}  // namespace entomb::simulation

// In this program, these take the place of the libraries' own.

using entomb::simulation::fails_with;
using entomb::simulation::World;

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  return World::current() != nullptr ? World::current()->now() : time_point();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int getentropy(void* buffer, size_t size) {
  std::generate_n(static_cast<uint8_t*>(buffer), size, [] { return World::current()->below(256); });
  return 0;
}

extern "C" int socketpair(int family, int type, int protocol, int ends[2]) noexcept {
  return fails_with(EMFILE) ? -1 : static_cast<int>(::syscall(SYS_socketpair, family, type, protocol, ends));
}

extern "C" ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  return fails_with(EAGAIN) || fails_with(ENOBUFS) ? -1 : ::syscall(SYS_sendmsg, socket, message, flags);
}

extern "C" ssize_t send(int socket, const void* bytes, size_t size, int flags) {
  return fails_with(ENOMEM) ? -1 : ::syscall(SYS_sendto, socket, bytes, size, flags, nullptr, 0);
}

extern "C" ssize_t recvmsg(int socket, msghdr* message, int flags) {
  return fails_with(ENOMEM) ? -1 : ::syscall(SYS_recvmsg, socket, message, flags);
}

// No connection leaves the program. The socket becomes one end of a pair, and the server has already had its say.
extern "C" int connect(int socket, const sockaddr* address, socklen_t size) {
  using entomb::simulation::servers_greeting;
  if (address->sa_family == AF_UNIX) return static_cast<int>(::syscall(SYS_connect, socket, address, size));
  std::array<int, 2> ends{};
  if (fails_with(ECONNREFUSED) || ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) < 0) return -1;
  const entomb::Fd client(ends[0]);
  const entomb::Fd server(ends[1]);
  if (::write(server.get(), servers_greeting.data(), servers_greeting.size()) < 0) return -1;
  return ::dup3(client.get(), socket, O_CLOEXEC) < 0 ? -1 : 0;
}

// Each sandbox's files take 1 MiB, whatever else the host has there. A file that nobody may write to stands for one on
// a read-only mount, as a template's dump must be.
extern "C" int fstatvfs(int fd, struct statvfs* mount) noexcept {
  struct stat status{};
  if (::fstat(fd, &status) < 0) return -1;
  *mount = {};
  mount->f_frsize = 4096;
  mount->f_blocks = 256;
  if ((status.st_mode & 0222) == 0) mount->f_flag = ST_RDONLY;
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
