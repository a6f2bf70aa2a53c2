#include "sandbox/init/network_state.hpp"

#include <sys/stat.h>

#include <cstring>

namespace entomb::launcher {
namespace {

// Untouched unless it is needed.
std::array<char, size_t{24} << 10> room_for_state;

// The kernel adds the route to a new IPv6 address from a thread of its own, and calls the address tentative until then.
void await_ipv6_routes(int self) {
  constexpr std::string_view tentative = " c0 ";  // IFA_F_PERMANENT | IFA_F_TENTATIVE, in the column of flags.
  constexpr timespec pause{0, millisecond / 10};
  const Fd addresses(::openat(self, "net/if_inet6", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text;
  for (int tries = 0; tries < 1000; ++tries) {
    const ssize_t size = ::pread(addresses.get(), text.data(), text.size(), 0);
    if (size <= 0 || std::string_view(text.data(), static_cast<size_t>(size)).find(tentative) == std::string_view::npos)
      return;
    ::nanosleep(&pause, nullptr);
  }
}

}  // namespace

template <class Take>
bool NetworkState::read_state(const Take& take) {
  std::array<char, 4096> piece;
  for (size_t i = 0; i < names.size(); ++i) {
    Fd& file = files_[i];
    if (!file) file.reset(::openat(self_, names[i], O_RDONLY | O_CLOEXEC));
    if (!file && errno == ENOENT) continue;
    for (off_t offset = 0; const ssize_t count = ::pread(file.get(), piece.data(), piece.size(), offset);
         offset += count) {
      if (count < 0 || !take({piece.data(), static_cast<size_t>(count)})) return false;
    }
  }
  return true;
}

void NetworkState::remember() {
  await_ipv6_routes(self_);
  size_t size = 0;
  const bool whole = read_state([&](std::string_view piece) {
    if (piece.size() > room_for_state.size() - size) return false;
    std::memcpy(&room_for_state[size], piece.data(), piece.size());
    size += piece.size();
    return true;
  });
  if (whole) when_new_ = {room_for_state.data(), size};
  close_files();  // Each has a buffer in the kernel, and the first job may run for long.
}

bool NetworkState::looks_new() {
  std::string_view expected = when_new_;
  const auto matches = [&](std::string_view piece) {
    if (!expected.starts_with(piece)) return false;
    expected.remove_prefix(piece.size());
    return true;
  };
  return !expected.empty() && read_state(matches) && expected.empty() && !belongs_to_job();
}

// The owner of the files under /proc/net could leave a message in their modes. Init has the job's uid.
bool NetworkState::belongs_to_job() const {
  struct stat file{};
  return ::fstat(files_[0].get(), &file) < 0 || file.st_uid == ::geteuid();
}

bool NetworkState::has_no_socket() {
  constexpr std::string_view none = "sockets: used 0\n";
  std::array<char, none.size()> line{};
  if (!sockets_) sockets_.reset(::openat(self_, "net/sockstat", O_RDONLY | O_CLOEXEC));
  return ::pread(sockets_.get(), line.data(), line.size(), 0) > 0 && std::string_view(line.data(), line.size()) == none;
}

void NetworkState::close_files() {
  files_ = {};
  sockets_.reset();
}

}  // namespace entomb::launcher
