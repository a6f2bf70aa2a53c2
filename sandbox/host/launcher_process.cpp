#include "sandbox/host/launcher_process.hpp"

#include "core/base/format.hpp"
#include "sandbox/cgroup_removal.hpp"
#include "sandbox/host/child.hpp"
#include "sandbox/host/launcher_image.hpp"
#include "sandbox/message.hpp"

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
    std::vector<int> folders;
    folders.reserve(cgroups.folders.size());
    for (const Fd& folder : cgroups.folders) folders.push_back(folder.get());
    if (send_message(socket_.get(), &cgroups.hierarchies, sizeof cgroups.hierarchies, folders) >= 0) return success();
    const Error error = os_error("cannot greet the launcher");
    for (const int folder : folders) remove_cgroups(folder, cgroups.hierarchies.folder_name.data());
    return error;
  }

  [[nodiscard]] int socket() const override { return socket_.get(); }
  [[nodiscard]] int exit_fd() const override { return keeper_.pidfd(); }
  [[nodiscard]] const MissingControls& missing_controls() const override { return missing_; }

 private:
  Fd socket_;
  Child keeper_;
  MissingControls missing_;
};

Result<std::unique_ptr<Launcher>> start_launcher(const JobIdentity& identity, const Fd& lock, Cgroups& cgroups) {
  cgroups.locate();
  ENTOMB_LET(const Fd image, make_launcher_image());
  ENTOMB_LET(auto sockets, make_message_sockets());
  if (send_message(sockets.first.get(), &identity, sizeof identity) < 0) return os_error("cannot greet the launcher");

  const std::array<char*, 1> no_environment{};
  const std::string program = formatted("/proc/self/fd/{}", wire::launcher_image);
  const std::array fds{sockets.second.get(), image.get(), lock.get()};
  ENTOMB_LET(Child keeper, Child::start({"entomb-launcher"}, no_environment.data(), std::span(fds).first(lock ? 3 : 2),
                                        program.c_str()));
  sockets.second.reset();
  auto process = std::make_unique<LauncherProcess>(std::move(sockets.first), std::move(keeper));
  ENTOMB_TRY(process->give(cgroups.claim()));
  return std::unique_ptr<Launcher>(std::move(process));
}

}  // namespace

LauncherStarter launcher_processes(const JobIdentity& identity, Fd lock) {
  return [identity, lock = std::make_shared<const Fd>(std::move(lock)), cgroups = std::make_shared<Cgroups>()] {
    return start_launcher(identity, *lock, *cgroups);
  };
}

Result<std::pair<Fd, Fd>> make_message_sockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) < 0) return os_error("cannot make a socket");
  return std::pair{Fd(ends[0]), Fd(ends[1])};
}

}  // namespace entomb
