#include "sandbox/supervisor/spawn/launcher_process.hpp"

#include <sys/resource.h>

#include <mutex>

#include "core/base/child.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "sandbox/supervisor/spawn/programs.hpp"
#include "sandbox/system/cgroup_removal.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb {
namespace {

class LauncherProcess final : public Launcher {
 public:
  LauncherProcess(Fd socket, Child keeper) : socket_(std::move(socket)), keeper_(std::move(keeper)) {}
  ~LauncherProcess() override {
    // Not close: a fork of the host program may hold a copy of the socket.
    ::shutdown(socket_.get(), SHUT_RDWR);
    keeper_.wait();
  }

  Result<> give(Cgroups::Claim cgroups) {
    missing_ = std::move(cgroups.missing);
    memory_ = cgroups.memory;
    std::vector<int> folders;
    folders.reserve(cgroups.folders.size());
    for (const Fd& folder : cgroups.folders) folders.push_back(folder.get());
    const std::string_view message(reinterpret_cast<const char*>(&cgroups.hierarchies), sizeof cgroups.hierarchies);
    if (send_to_launcher(socket_.get(), message, folders) >= 0) return success();
    const Error error = os_error("cannot greet the launcher");
    for (const int folder : folders) remove_cgroups(folder, cgroups.hierarchies.folder_name.data());
    return error;
  }

  [[nodiscard]] int socket() const override { return socket_.get(); }
  [[nodiscard]] int exit_fd() const override { return keeper_.pidfd(); }
  [[nodiscard]] const MissingControls& missing_controls() const override { return missing_; }
  [[nodiscard]] MemoryBound memory_bound() const override { return memory_; }

 private:
  Fd socket_;
  Child keeper_;
  MissingControls missing_;
  MemoryBound memory_;
};

Result<std::unique_ptr<Launcher>> start_launcher(const JobIdentity& identity, const Fd& lock, Cgroups& cgroups) {
  cgroups.locate();
  ENTOMB_LET(const Fd binary, make_launcher_binary());
  ENTOMB_LET(auto sockets, make_message_sockets());
  const wire::Identity ids = identity;
  std::vector<int> range;
  if (ids.has_range() && !ids.privileged) range = {IdRange::of_this_user().value().user_namespace.get()};
  if (send_to_launcher(sockets.first.get(), {reinterpret_cast<const char*>(&ids), sizeof ids}, range) < 0)
    return os_error("cannot greet the launcher");

  const std::array<char*, 1> no_environment{};
  const std::string program = formatted("/proc/self/fd/{}", wire::launcher_binary);
  const std::array fds{sockets.second.get(), binary.get(), lock.get()};
  ENTOMB_LET(Child keeper, Child::start({"entomb-launcher"}, no_environment.data(), std::span(fds).first(lock ? 3 : 2),
                                        program.c_str()));
  sockets.second.reset();
  auto process = std::make_unique<LauncherProcess>(std::move(sockets.first), std::move(keeper));
  ENTOMB_TRY(process->give(cgroups.claim()));
  return std::unique_ptr<Launcher>(std::move(process));
}

}  // namespace

LauncherStarter launcher_processes(const JobIdentity& identity, Fd lock, std::optional<Size> total_memory) {
  return [identity, lock = std::make_shared<const Fd>(std::move(lock)),
          cgroups = std::make_shared<Cgroups>(total_memory)] { return start_launcher(identity, *lock, *cgroups); };
}

// The kernel passes no fd once the uid has more in flight than the sender's soft limit on open files. Jobs stop at half
// of the hard limit, but a program that embeds Entomb may keep its soft limit below that, so it is lifted for one call.
ssize_t send_to_launcher(int socket, std::string_view message, std::span<const int> fds, int flags) {
  ssize_t sent = send_message(socket, message.data(), message.size(), fds, flags);
  if (sent >= 0 || errno != ETOOMANYREFS) return sent;
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  rlimit usual{};
  if (::getrlimit(RLIMIT_NOFILE, &usual) < 0) return sent;
  const rlimit lifted{usual.rlim_max, usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &lifted);
  sent = send_message(socket, message.data(), message.size(), fds, flags);
  ::setrlimit(RLIMIT_NOFILE, &usual);
  return sent;
}

Result<std::pair<Fd, Fd>> make_message_sockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) < 0) return os_error("cannot make a socket");
  return std::pair{Fd(ends[0]), Fd(ends[1])};
}

}  // namespace entomb
