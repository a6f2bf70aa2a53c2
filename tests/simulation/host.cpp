#include "tests/simulation/host.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/un.h>

#include <csignal>
#include <list>

#include "sandbox/wire/message.hpp"
#include "tests/simulation/process.hpp"

namespace entomb::simulation {
namespace {

using wire::Report;

// It is no TCP socket, since the kernel may deliver those bytes at a time of its own choosing.
Fd listen_for_proxy() {
  Fd listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_un unnamed{.sun_family = AF_UNIX};  // With only its family, the kernel picks a name.
  require(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&unnamed), sizeof unnamed.sun_family) == 0 &&
              ::listen(listener.get(), 128) == 0,
          "cannot listen");
  return listener;
}

class Init : Actor {
 public:
  Init(Host& host, Fd control, const wire::BuildOrder& order)
      : Actor(host),
        control_(std::move(control)),
        is_resident_(order.resident),
        is_piped_(order.piped_stdin),
        is_proxied_(order.proxied) {
    Process& main = fork(wire::main_command);
    for (const wire::Mount& mount : std::span(order.mounts).first(order.mount_count)) {
      if (mount.kind == wire::Mount::Kind::writable) main.draft = &order.text[mount.from];
    }
    main.get_ready(exit_.get(), order.piped_stdin);
    when_readable(control_, [this] { obey(); });
    if (world_.fault()) after(world_.up_to(order.open ? 10s : 50ms), [this] { be_killed(); });
  }
  Init(const Init&) = delete;
  ~Init() { exit(); }

  // Its socket closes before the kernel has ended the rest.
  void be_killed() {
    if (exited()) return;
    drop_plans();
    control_.reset();
    soon([this] { exit(); });
  }
  [[nodiscard]] bool exited() const { return !exit_; }

 private:
  Process& fork(uint32_t number) {
    if (is_proxied_ && number == wire::main_command) proxy_ = listen_for_proxy();
    const auto say = [this](const Report& report, std::span<const int> fds) { pass_on(report, fds); };
    return processes_.try_emplace(number, host_, number, proxy_, say).first->second;
  }

  void obey() {
    using Instruction = wire::Instruction;
    Instruction instruction;
    PassedFds fds;
    if (receive_message(control_.get(), &instruction, sizeof instruction, fds) <= 0) return be_killed();
    when_readable(control_, [this] { obey(); });
    if (instruction.kind == Instruction::Kind::renew) return renew();
    if (has_ended_ || instruction.kind == Instruction::Kind::drain ||
        instruction.kind == Instruction::Kind::kill_background ||
        instruction.kind == Instruction::Kind::prepare_to_store || instruction.kind == Instruction::Kind::resume)
      return;
    if (instruction.kind > Instruction::Kind::prepare_to_store) return answer(instruction.kind);
    if (instruction.kind == Instruction::Kind::prepare || instruction.kind == Instruction::Kind::prepare_in_used_group)
      return stopping_ ? void() : fork(instruction.command).get_ready(-1, true);
    const bool is_for_all = instruction.command == wire::main_command;
    stopping_ |= is_for_all;
    bool all_will_end = true;
    for (auto& [number, process] : processes_) {
      if (!is_for_all && number != instruction.command) continue;
      const bool will_end = process.stop(instruction.kind == Instruction::Kind::kill);
      if (will_end && number != wire::main_command) process.die_soon();
      all_will_end &= will_end;
    }
    if (is_for_all && all_will_end) processes_.at(wire::main_command).die_soon();
  }

  void answer(wire::Instruction::Kind kind) {
    const Fd layers(kind == wire::Instruction::Kind::show_layers ? ::open(host_.files.c_str(), O_RDONLY | O_CLOEXEC)
                                                                 : -1);
    const std::array fds{layers.get()};
    pass_on({.kind = Report::Kind::answer,
             .failure = world_.fault() ? wire::Failure{wire::Step::proc, ETIMEDOUT} : wire::Failure()},
            std::span(fds).first(layers ? 1 : 0));
  }

  void renew() {
    EXPECT_TRUE(is_resident_ && has_ended_) << "an init is renewed out of turn";
    if (world_.one_in(10)) return be_killed();
    has_ended_ = stopping_ = false;
    processes_.clear();
    fork(wire::main_command).get_ready(-1, is_piped_);
  }

  // The main command's end is the last report.
  void pass_on(const Report& report, std::span<const int> fds) {
    const bool is_last = report.kind == Report::Kind::ended && report.command == wire::main_command;
    for (auto& [number, process] : processes_) {
      if (is_last && number != wire::main_command) process.end({.status = SIGKILL});
    }
    send_message(control_.get(), &report, sizeof report, fds);
    if (!is_last || !control_) return;
    has_ended_ = true;
    if (is_resident_) return;
    drop_plans();
    soon([this] { exit(); });
  }

  void exit() {
    drop_plans();
    processes_.clear();
    control_.reset();
    if (exit_) ::eventfd_write(std::exchange(exit_, {}).get(), 1);
  }

  Fd control_;
  Fd proxy_;
  std::map<uint32_t, Process> processes_;
  bool is_resident_;
  bool is_piped_;
  bool is_proxied_;
  bool stopping_ = false;
  bool has_ended_ = false;
};

class SimulatedLauncher final : public Launcher, Actor {
 public:
  SimulatedLauncher(Host& host, std::pair<Fd, Fd> sockets) : Actor(host), sockets_(std::move(sockets)) {
    when_readable(sockets_.second, [this] { take_order(); });
  }
  ~SimulatedLauncher() override { host_.groups.clear(); }

  [[nodiscard]] int socket() const override { return sockets_.first.get(); }
  [[nodiscard]] int exit_fd() const override { return exit_.get(); }
  [[nodiscard]] const MissingControls& missing_controls() const override { return missing_; }
  [[nodiscard]] MemoryBound memory_bound() const override { return {}; }

 private:
  void take_order() {
    if (world_.fault()) return be_killed();
    const auto order = std::make_unique<wire::BuildOrder>();
    PassedFds fds;
    receive_message(sockets_.second.get(), order.get(), sizeof *order, fds);
    inits_.remove_if([](const Init& init) { return init.exited(); });
    if (order->kind == wire::OrderKind::release) {
      wire::ReleaseOrder release;
      std::memcpy(static_cast<void*>(&release), order.get(), sizeof release);
      host_.groups.erase(release.group);
    } else if (world_.fault()) {
      const Report report{.failure = {wire::Step::network, world_.one_in(2) ? ENOSPC : ENOMEM}};
      send_message(fds[0].get(), &report, sizeof report);
    } else {
      EXPECT_TRUE(host_.groups.insert(order->group).second) << "two sandboxes in one group";
      inits_.emplace_back(host_, std::move(fds[0]), *order);
    }
    when_readable(sockets_.second, [this] { take_order(); });
  }

  void be_killed() {
    for (Init& init : inits_) init.be_killed();
    after(5ms, [this] {
      sockets_.second.reset();
      ::eventfd_write(exit_.get(), 1);
    });
  }

  std::pair<Fd, Fd> sockets_;
  MissingControls missing_;
  std::list<Init> inits_;
};

}  // namespace

Result<std::unique_ptr<Launcher>> Host::start_launcher() {
  ENTOMB_LET(auto sockets, make_message_sockets());
  return std::unique_ptr<Launcher>(std::make_unique<SimulatedLauncher>(*this, std::move(sockets)));
}

}  // namespace entomb::simulation
