#include "sandbox/init/witness/attempts.hpp"

#include <netinet/in.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <optional>

#include "sandbox/runner/missing_path.hpp"

namespace entomb::launcher {
namespace {

using ClueKind = wire::Clue::Kind;
using AttemptedPath = std::array<char, PATH_MAX>;

enum class Intent { probe, read, write, make_folder, execute };

struct Attempt {
  int folder;
  uint64_t path;  // An address in the caller's memory.
  Intent intent;
};

// Returns how much it got. A read stops at the first page that is not mapped.
size_t read_memory(uint32_t process, uint64_t address, void* destination, size_t size) {
  const iovec here{destination, size};
  const iovec there{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  return static_cast<size_t>(std::max(::syscall(SYS_process_vm_readv, process, &here, 1, &there, 1, 0), 0L));
}

Intent intent_of_open(uint64_t flags) {
  if ((flags & O_PATH) != 0) return Intent::probe;
  return (flags & (O_WRONLY | O_RDWR | O_CREAT)) != 0 ? Intent::write : Intent::read;
}

std::optional<Attempt> attempt_of(const seccomp_notif& call) {
  const auto& arguments = call.data.args;
  const auto at = [&](Intent intent) { return Attempt{static_cast<int>(arguments[0]), arguments[1], intent}; };
  const auto here = [&](Intent intent) { return Attempt{AT_FDCWD, arguments[0], intent}; };
  uint64_t flags = 0;
  switch (call.data.nr) {
#ifdef SYS_open
    case SYS_open:
      return here(intent_of_open(arguments[1]));
    case SYS_creat:
      return here(Intent::write);
    case SYS_mkdir:
      return here(Intent::make_folder);
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
      return here(Intent::probe);
#endif
    case SYS_openat:
      return at(intent_of_open(arguments[2]));
    case SYS_openat2:
      read_memory(call.pid, arguments[2], &flags, sizeof flags);
      return at(intent_of_open(flags));
    case SYS_mkdirat:
      return at(Intent::make_folder);
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_faccessat2:
      return at(Intent::probe);
    case SYS_chdir:
      return here(Intent::read);
    case SYS_execve:
      return here(Intent::execute);
    default:
      return std::nullopt;
  }
}

// Init has the same root as the caller, so an absolute path means the same to both.
bool read_attempted_path(uint32_t process, const Attempt& attempt, AttemptedPath& path) {
  std::array<char, 1024> given{};
  read_memory(process, attempt.path, given.data(), given.size() - 1);
  if (given[0] == '\0') return false;
  size_t size = 0;
  if (given[0] != '/') {
    const Text link = attempt.folder == AT_FDCWD
                          ? Text("/proc/", uint64_t{process}, "/cwd")
                          : Text("/proc/", uint64_t{process}, "/fd/", static_cast<uint64_t>(attempt.folder));
    const ssize_t folder_size = ::readlink(link.c_str(), path.data(), path.size() - given.size() - 1);
    if (folder_size <= 0) return false;
    size = static_cast<size_t>(folder_size);
    if (size > 1) path[size++] = '/';
  }
  std::ranges::copy(given, &path[size]);
  return true;
}

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// What is missing there is not the host's.
bool is_the_sandboxs_own(std::string_view path) {
  constexpr std::string_view folders[] = {"/workspace", "/home/job", "/proc", "/dev/shm", "/dev/fd", "/sys/fs"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return lies_in(path, folder); });
}

void note_missing(const char* path, Intent intent, ClueBook& book) {
  wire::FailedPath beyond_link{};
  find_missing_path(path, beyond_link);
  beyond_link.back() = '\0';
  const std::string_view missing = beyond_link[0] != '\0' ? beyond_link.data() : path;
  // /usr is the host's own. A miss in /usr/bin still names a program that the caller may have elsewhere.
  const bool is_of_system = (lies_in(missing, "/usr") && !lies_in(missing, "/usr/bin")) || lies_in(missing, "/lib") ||
                            lies_in(missing, "/bin");
  if (is_the_sandboxs_own(missing) || is_of_system ||
      ::access(beyond_link[0] != '\0' ? beyond_link.data() : path, F_OK) == 0)
    return;
  const ClueKind kind = intent == Intent::execute ? ClueKind::missing_program
                        : intent == Intent::probe ? ClueKind::missing_probe
                                                  : ClueKind::missing_file;
  book.note(kind, missing);
}

// access() leaves init's capabilities out, so it answers for the command.
void look_at_path(AttemptedPath& path, Intent intent, ClueBook& book) {
  const int wanted = intent == Intent::write     ? W_OK
                     : intent == Intent::read    ? R_OK
                     : intent == Intent::execute ? X_OK
                                                 : F_OK;
  int error = ::access(path.data(), wanted) == 0 ? 0 : errno;
  if (error == ENOENT && (intent == Intent::write || intent == Intent::make_folder)) {
    char* const slash = std::strrchr(path.data(), '/');
    if (slash == nullptr) return;
    const char first = std::exchange(slash[1], '\0');
    error = ::access(path.data(), W_OK) == 0 ? 0 : errno;
    slash[1] = first;
  }
  // A program that is there can still lack its interpreter.
  if (error == ENOENT || (error == 0 && intent == Intent::execute)) return note_missing(path.data(), intent, book);
  if (error == EROFS) book.note(ClueKind::read_only, path.data());
  if (error == EACCES && !is_the_sandboxs_own(path.data()))
    book.note(intent == Intent::write || intent == Intent::make_folder ? ClueKind::read_only : ClueKind::unreadable,
              path.data());
}

union SocketAddress {
  sockaddr_un local;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// Init is in the command's network, so it can try the address itself, on any free port.
bool is_foreign(SocketAddress address) {
  address.v4.sin_port = 0;
  const Fd socket(::socket(address.local.sun_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
         errno == EADDRNOTAVAIL;
}

void look_at_address(const seccomp_notif& call, ClueKind kind, ClueBook& book) {
  SocketAddress to{};
  read_memory(call.pid, call.data.args[1], &to, std::min<size_t>(call.data.args[2], sizeof to.local - 1));
  std::array<char, 16> address{};
  if (to.local.sun_family == AF_UNIX) {
    if (to.local.sun_path[0] != '/') return;
    if (kind == ClueKind::connection) return note_missing(to.local.sun_path, Intent::read, book);
    AttemptedPath path{};
    std::ranges::copy(to.local.sun_path, path.begin());
    return look_at_path(path, Intent::write, book);
  }
  if (to.local.sun_family == AF_INET6) {
    std::memcpy(address.data(), &to.v6.sin6_addr, address.size());
  } else if (to.local.sun_family == AF_INET) {
    address[10] = address[11] = '\xff';
    std::memcpy(&address[12], &to.v4.sin_addr, sizeof to.v4.sin_addr);
  } else {
    return;
  }
  if (kind == ClueKind::binding && is_foreign(to)) kind = ClueKind::foreign_binding;
  book.note(kind, {address.data(), address.size()}, ntohs(to.v4.sin_port));
}

}  // namespace

void look_at_call(const seccomp_notif& call, ClueBook& book) {
  if (call.data.nr == SYS_connect) return look_at_address(call, ClueKind::connection, book);
  if (call.data.nr == SYS_bind) return look_at_address(call, ClueKind::binding, book);
  AttemptedPath path;
  if (const auto attempt = attempt_of(call); attempt && read_attempted_path(call.pid, *attempt, path))
    look_at_path(path, attempt->intent, book);
}

// RFC 1035, 4.1: a header, and then the name as labels, each after its length.
void refuse_lookup(const Fd& resolver, ClueBook& book) {
  constexpr size_t header_size = 12;
  std::array<unsigned char, 512> message;
  sockaddr_in from{};
  socklen_t from_size = sizeof from;
  const ssize_t received =
      ::recvfrom(resolver.get(), message.data(), message.size(), 0, reinterpret_cast<sockaddr*>(&from), &from_size);
  if (received <= static_cast<ssize_t>(header_size)) return;
  const auto size = static_cast<size_t>(received);

  std::array<char, message.size()> name;
  size_t name_size = 0;
  for (size_t at = header_size; at < size && message[at] != 0 && at + message[at] < size; at += message[at] + 1U) {
    if (name_size > 0) name[name_size++] = '.';
    std::memcpy(&name[name_size], &message[at + 1], message[at]);
    name_size += message[at];
  }
  book.note(ClueKind::lookup, {name.data(), name_size});

  constexpr unsigned char is_response = 0x80;
  constexpr unsigned char no_such_name = 0x83;
  message[2] |= is_response;
  message[3] = no_such_name;
  ::sendto(resolver.get(), message.data(), size, 0, reinterpret_cast<const sockaddr*>(&from), from_size);
}

}  // namespace entomb::launcher
