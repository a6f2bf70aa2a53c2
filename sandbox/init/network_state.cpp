#include "sandbox/init/network_state.hpp"

#include <cstring>

namespace entomb::launcher {
namespace {

// Untouched unless it is needed.
std::array<char, size_t{24} << 10> room_for_state;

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
  return !expected.empty() && read_state(matches) && expected.empty();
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
