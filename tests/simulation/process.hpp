#pragma once

#include "sandbox/wire/init.hpp"
#include "sandbox/wire/runner.hpp"
#include "tests/simulation/actor.hpp"
#include "tests/simulation/helpers.hpp"

namespace entomb::simulation {

// One command, from its runner's fork until its end is reported.
class Process : Actor {
 public:
  using Say = std::function<void(wire::Report, std::span<const int> fds)>;

  // `proxy` is the socket at which the sandbox's proxy listens. It may be empty, and outlives the process.
  Process(Host& host, uint32_t number, const Fd& proxy, Say say)
      : Actor(host), number_(number), proxy_(proxy), say_(std::move(say)) {}
  Process(const Process&) = delete;
  ~Process() { note_death(); }

  // `init` is its pidfd, for its first command.
  void get_ready(int init, bool piped);
  // Returns whether it will end.
  bool stop(bool by_force);
  void die_soon();
  void end(wire::Report report);

  std::string draft;  // See Program.

 private:
  [[nodiscard]] bool is_main() const { return number_ == wire::main_command; }
  void report_ready(int init, bool piped);
  void take_spec();
  void meet_partner(const Program& program);
  void execute(const Program& program);
  void start(const Fd& stream, const std::string& output);
  void act_as_helper(const HelperReply& reply);
  void use_proxy();
  void read_from_proxy();
  void act();
  void note_death();
  void say(wire::Report report, std::span<const int> fds = {});

  uint32_t number_;
  const Fd& proxy_;
  Say say_;
  Fd socket_;
  Fd out_;
  Fd err_;
  Fd in_;
  Fd gate_;        // To its partner.
  Fd connection_;  // To the proxy.
  wire::CommandSpec spec_;
  Script* script_ = nullptr;
  std::string task_;  // Only a helper has one.
  std::optional<Clock::time_point> started_;
  bool took_spec_ = false;
  bool is_open_ = false;
  bool prompted_ = false;
  bool ended_ = false;
};

}  // namespace entomb::simulation
