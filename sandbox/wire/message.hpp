#pragma once

#include <sys/socket.h>

#include <array>
#include <cstring>
#include <span>

#include "core/base/fd.hpp"

// Datagrams with file descriptors. Nothing here allocates, so the launcher uses it too.
namespace entomb {

constexpr size_t max_passed_fds = 80;

class PassedFds {
 public:
  void add(Fd fd) { fds_[size_++] = std::move(fd); }
  [[nodiscard]] size_t size() const { return size_; }
  Fd& operator[](size_t index) { return fds_[index]; }
  const Fd& operator[](size_t index) const { return fds_[index]; }
  // The receiver had no room in its fd table for some.
  bool incomplete = false;

 private:
  std::array<Fd, max_passed_fds> fds_;
  size_t size_ = 0;
};

namespace detail {
struct MessageHeader {
  MessageHeader(void* data, size_t size) : part{data, size} {}
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_passed_fds * sizeof(int))> control{};
  iovec part;
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = sizeof control};
};
}  // namespace detail

// Both return what the system call does.
inline ssize_t send_message(int socket, const void* data, size_t size, std::span<const int> fds = {}, int flags = 0) {
  detail::MessageHeader message(const_cast<void*>(data), size);
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = static_cast<socklen_t>(CMSG_LEN(fds.size_bytes()));
  if (!fds.empty()) std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  message.header.msg_controllen = fds.empty() ? 0 : static_cast<socklen_t>(CMSG_SPACE(fds.size_bytes()));
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &message.header, flags | MSG_NOSIGNAL));
}

inline ssize_t receive_message(int socket, void* data, size_t size, PassedFds& fds, int flags = 0) {
  detail::MessageHeader message(data, size);
  const ssize_t count = TEMP_FAILURE_RETRY(::recvmsg(socket, &message.header, flags | MSG_CMSG_CLOEXEC));
  if (count < 0) return count;
  fds.incomplete = (message.header.msg_flags & MSG_CTRUNC) != 0;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) {
    for (size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights) + offset, sizeof fd);
      fds.add(Fd(fd));
    }
  }
  return count;
}

}  // namespace entomb
