#include "tests/simulation/host.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <csignal>
#include <list>

#include "sandbox/wire/message.hpp"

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

class Init : Actor {
 public:
  Init(Host& host, Fd control, const wire::Order& order) : Actor(host), control_(std::move(control)) {
    soon([this, piped = order.piped_stdin] { report_ready(piped); });
    if (world_.fault()) after(world_.up_to(50ms), [this] { be_killed(); });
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
  void report_ready(bool piped) {
    std::array<int, 8> ends{};
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    for (const size_t at : {2, 4, 6}) require(::pipe2(&ends[at], O_CLOEXEC | O_NONBLOCK) == 0, "pipe2");
    const std::array theirs{Fd(ends[1]), Fd(ends[2]), Fd(ends[4]), Fd(ends[7])};
    plan_ = Fd(ends[0]);
    pipes_ = {Fd(ends[3]), Fd(ends[5]), Fd(ends[6])};
    const std::array fds{exit_.get(), theirs[0].get(), theirs[1].get(), theirs[2].get(), theirs[3].get()};
    say({.kind = Report::Kind::ready}, std::span(fds).first(piped ? 5 : 4));
    when_readable(plan_, [this] { take_plan(); });
    when_readable(control_, [this] { obey(); });
  }

  void take_plan() {
    std::array<char, 4096> bytes{};
    if (::read(plan_.get(), bytes.data(), bytes.size()) <= 0) return end({.failure = {wire::Step::inputs, EPIPE}});
    wire::Plan plan;
    std::memcpy(static_cast<void*>(&plan), bytes.data(), sizeof plan);
    const char* text = &bytes[sizeof plan];
    for (int skipped = 0; skipped < 2; ++skipped) text += std::strlen(text) + 1;
    script_ = &host_.scripts.at(std::stoul(text));
    ++script_->runs;
    if (script_->kind == Kind::is_missing) return end({.failure = {wire::Step::exec, ENOENT}});

    script_->alive = true;
    started_ = world_.now();
    wall_ = Duration(plan.wall_ns);
    const std::string output = script_->kind == Kind::floods ? std::string(5000, 'x') : text;
    // The supervisor may have let go of the pipe.
    (void)!::write(pipes_[0].get(), output.data(), output.size());
    soon([this] { say({.kind = Report::Kind::started, .started_ns = started_.time_since_epoch().count()}); });
    after(wall_ + Duration(plan.grace_ns) + 500ms, [this] { end({.status = SIGKILL}); });
    after(script_->length, [this] { act(); });
  }

  void act() {
    if (script_->kind == Kind::exits) return end({.status = 3 << 8});
    if (script_->kind == Kind::crashes) return end({.status = SIGSEGV});
    if (script_->kind == Kind::hogs_memory) return end({.out_of_memory = true, .status = SIGKILL});
    if (script_->kind == Kind::burns_cpu) return end({.over_cpu = true, .status = SIGKILL});
  }

  void obey() {
    wire::Signal signal{};
    if (::recv(control_.get(), &signal, sizeof signal, 0) <= 0) return be_killed();
    prompted_ = true;
    const bool ignored =
        signal == wire::Signal::terminate && script_ != nullptr && script_->kind == Kind::ignores_sigterm;
    if (!ignored) soon([this] { end({.status = SIGKILL}); });
    when_readable(control_, [this] { obey(); });
  }

  void end(Report report) {
    drop_plans();
    report.unprompted = !prompted_;
    if (script_ != nullptr && std::exchange(script_->alive, false)) {
      report.started_ns = started_.time_since_epoch().count();
      report.wall_ns = (world_.now() - started_).count();
      report.over_wall = Duration(report.wall_ns) > wall_;
    }
    say(report);
    if (world_.one_in(2)) say({.kind = Report::Kind::untouched}, std::array{pipes_[1].get()});
    soon([this] { exit(); });
  }

  void exit() {
    drop_plans();
    if (script_ != nullptr) script_->alive = false;
    control_.reset();
    plan_.reset();
    pipes_ = {};
    if (exit_) ::eventfd_write(std::exchange(exit_, {}).get(), 1);
  }

  void say(const Report& report, std::span<const int> fds = {}) {
    send_message(control_.get(), &report, sizeof report, fds);
  }

  Fd control_;
  Fd plan_;
  std::array<Fd, 3> pipes_;
  Script* script_ = nullptr;
  Clock::time_point started_;
  Duration wall_{};
  bool prompted_ = false;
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
    const auto order = std::make_unique<wire::Order>();
    PassedFds fds;
    receive_message(sockets_.second.get(), order.get(), sizeof *order, fds);
    inits_.remove_if([](const Init& init) { return init.exited(); });
    if (order->kind == wire::Order::Kind::release) {
      host_.groups.erase(order->group);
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
