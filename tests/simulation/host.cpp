#include "tests/simulation/host.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <csignal>
#include <list>

#include "sandbox/wire/init.hpp"
#include "sandbox/wire/message.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb::simulation {
namespace {

using Kind = Script::Kind;
using wire::Report;

// What it schedules happens only while its token stands.
class Actor {
 protected:
  explicit Actor(Host& host) : host_(host), world_(host.world) {}
  void after(Duration delay, World::Action action) { world_.after(delay, token_, std::move(action)); }
  void soon(World::Action action) { after(world_.up_to(2ms), std::move(action)); }
  void when_readable(const Fd& fd, World::Action action) { world_.when_readable(fd.get(), token_, std::move(action)); }
  void drop_plans() { token_ = std::make_shared<int>(); }

  Host& host_;
  World& world_;
  Fd exit_{::eventfd(0, EFD_CLOEXEC)};  // In place of a pidfd.

 private:
  std::shared_ptr<int> token_ = std::make_shared<int>();
};

// One command, from its runner's fork until its end is reported.
class Process : Actor {
 public:
  using Say = std::function<void(Report, std::span<const int> fds)>;

  Process(Host& host, uint32_t number, Say say) : Actor(host), number_(number), say_(std::move(say)) {}
  Process(const Process&) = delete;
  ~Process() { note_death(); }

  // `init` is its pidfd, for its first command.
  void get_ready(int init, bool piped) {
    soon([this, init, piped] { report_ready(init, piped); });
    // Another process of an open sandbox can kill a runner.
    if (!is_main() && world_.one_in(20))
      after(world_.up_to(5ms), [this] { took_spec_ ? void() : end({.status = SIGKILL}); });
  }

  // Returns whether it will end.
  bool stop(bool by_force) {
    prompted_ = true;
    return by_force || ended_ || script_ == nullptr || script_->kind != Kind::ignores_sigterm;
  }
  void die_soon() {
    soon([this] { end({.status = is_open_ ? 0 : SIGKILL}); });
  }

  void end(Report report) {
    if (std::exchange(ended_, true)) return;
    drop_plans();
    report.unprompted = !prompted_;
    report.took_spec = took_spec_;
    if (started_) {
      report.started_ns = started_->time_since_epoch().count();
      report.wall_ns = (world_.now() - *started_).count();
      report.over_wall = report.wall_ns > spec_.wall_ns;
      report.lingers = !is_main() && !prompted_ && world_.one_in(4);
    }
    note_death();
    const Fd files(spec_.keep_files ? ::open(host_.files.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    const std::array fds{files.get(), files.get(), files.get()};
    say(report, std::span(fds).first(files ? 3 : 0));
  }

 private:
  [[nodiscard]] bool is_main() const { return number_ == wire::main_command; }

  void report_ready(int init, bool piped) {
    std::array<int, 8> ends{};
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    for (const size_t at : {2, 4, 6}) require(::pipe2(&ends[at], O_CLOEXEC | O_NONBLOCK) == 0, "pipe2");
    const std::array theirs{Fd(ends[1]), Fd(ends[2]), Fd(ends[4]), Fd(ends[7])};
    socket_ = Fd(ends[0]);
    pipes_ = {Fd(ends[3]), Fd(ends[5]), Fd(ends[6])};
    const std::array fds{init, theirs[0].get(), theirs[1].get(), theirs[2].get(), theirs[3].get()};
    say({.kind = Report::Kind::ready}, std::span(fds).first(piped ? 5 : 4).subspan(init >= 0 ? 0 : 1));
    when_readable(socket_, [this] { take_spec(); });
  }

  void take_spec() {
    std::vector<char> bytes(65536);
    if (::read(socket_.get(), bytes.data(), bytes.size()) <= 0) return end({.failure = {wire::Step::inputs, EPIPE}});
    took_spec_ = true;
    std::memcpy(static_cast<void*>(&spec_), bytes.data(), sizeof spec_);
    const char* program = &bytes[sizeof spec_];
    for (int skipped = 0; skipped < 2; ++skipped) program += std::strlen(program) + 1;
    is_open_ = spec_.action == wire::CommandSpec::Action::open;
    if (is_open_) return start("");
    if (std::string_view(program) == "bash") return act_as_git();

    script_ = &host_.scripts.at(std::stoul(program));
    ++script_->runs;
    if (script_->kind == Kind::is_missing) return end({.failure = {wire::Step::exec, ENOENT}});
    script_->alive = true;
    start(script_->kind == Kind::floods ? std::string(5000, 'x') : program);
    after(script_->length, [this] { act(); });
  }

  void start(const std::string& output) {
    started_ = world_.now();
    // The supervisor may have let go of the pipe.
    (void)!::write(pipes_[0].get(), output.data(), output.size());
    soon([this] { say({.kind = Report::Kind::started, .started_ns = started_->time_since_epoch().count()}); });
    after(Duration(spec_.wall_ns + spec_.grace_ns) + 500ms, [this] { end({.status = SIGKILL}); });
  }

  // There are few commits, so that jobs share fetches.
  void act_as_git() {
    start("commit " + std::to_string(world_.below(3)) + "\n");
    after(world_.up_to(world_.one_in(4) ? 300ms : 5ms), [this] { end({.status = world_.fault() ? 1 << 8 : 0}); });
  }

  void act() {
    if (script_->kind == Kind::exits) return end({.status = 3 << 8});
    if (script_->kind == Kind::crashes) return end({.status = SIGSEGV});
    if (script_->kind == Kind::hogs_memory) return end({.out_of_memory = true, .status = SIGKILL});
    if (script_->kind == Kind::burns_cpu) return end({.over_cpu = true, .status = SIGKILL});
  }

  void note_death() {
    if (script_ != nullptr) script_->alive = false;
  }

  void say(Report report, std::span<const int> fds = {}) {
    report.command = number_;
    say_(report, fds);
  }

  uint32_t number_;
  Say say_;
  Fd socket_;
  std::array<Fd, 3> pipes_;
  wire::CommandSpec spec_;
  Script* script_ = nullptr;
  std::optional<Clock::time_point> started_;
  bool took_spec_ = false;
  bool is_open_ = false;
  bool prompted_ = false;
  bool ended_ = false;
};

class Init : Actor {
 public:
  Init(Host& host, Fd control, const wire::BuildOrder& order)
      : Actor(host), control_(std::move(control)), is_resident_(order.resident), is_piped_(order.piped_stdin) {
    fork(wire::main_command).get_ready(exit_.get(), order.piped_stdin);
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
    const auto say = [this](const Report& report, std::span<const int> fds) { pass_on(report, fds); };
    return processes_.try_emplace(number, host_, number, say).first->second;
  }

  void obey() {
    using Instruction = wire::Instruction;
    Instruction instruction;
    PassedFds fds;
    if (receive_message(control_.get(), &instruction, sizeof instruction, fds) <= 0) return be_killed();
    when_readable(control_, [this] { obey(); });
    if (instruction.kind == Instruction::Kind::renew) return renew();
    if (has_ended_ || instruction.kind == Instruction::Kind::drain ||
        instruction.kind == Instruction::Kind::kill_background)
      return;
    if (instruction.kind == Instruction::Kind::prepare)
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
  std::map<uint32_t, Process> processes_;
  bool is_resident_;
  bool is_piped_;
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
