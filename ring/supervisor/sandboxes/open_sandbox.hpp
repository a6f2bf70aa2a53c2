#pragma once

#include <list>
#include <map>
#include <set>

#include "ring/supervisor/commands/command.hpp"

namespace entomb {

// The further commands of a sandbox, from the moment that it is open. It keeps one runner ready for the next command,
// while one is likely to come. It passes init's reports on, and notices when the sandbox is idle. It does not own the
// commands.
class OpenSandbox {
 public:
  static constexpr size_t most_running = 64;
  static constexpr size_t most_waiting = 1000;

  // How many commands a sandbox of this age may have had. A command's memory cgroup stays in the kernel for as long as
  // any file that it wrote, so their number is bounded. The bound grows, so that polling never uses it up.
  static uint32_t most_commands(Duration age);

  OpenSandbox(JobServices& services, InitLink& init, Duration idle, std::function<void()> on_idle);
  OpenSandbox(const OpenSandbox&) = delete;

  [[nodiscard]] Result<> check_room() const;
  // `on_finished` is the command's, as in Command::Owner.
  void add(Command& command, std::function<void()> on_finished);
  void take_report(const wire::Report& report, PassedFds& fds);
  // While it is held back, its commands wait.
  void hold_back(bool held);
  // For a snapshot. While it is frozen its commands wait too, and no runner is asked for. While it is busy it is not
  // idle.
  void freeze(bool is_frozen);
  void set_busy(bool is_busy);
  // While something outside is connected to it, it is not idle either, but a drain does not wait for that.
  void set_in_use(bool is_in_use);
  // These two are of the network. Each command that is running gets them, since nothing tells which has asked.
  void note_trouble(const NetworkUse& use);
  void note_limit(const char* limit);
  // Gives the running commands the verdict that the whole sandbox is about to get.
  void stop_commands(Verdict verdict);
  // `on_idle` is then called as soon as no command is left.
  void close_when_idle();
  // From now on, a command that does not end by itself has been cut short.
  void note_closing() { is_closing_ = true; }
  // Whether closing has ended a command or a put, which may have left a file half-written.
  [[nodiscard]] bool has_cut_short() const { return has_cut_short_; }
  [[nodiscard]] bool has_commands() const { return !running_.empty() || !waiting_.empty(); }
  // Of any command that it has had.
  [[nodiscard]] std::optional<Clock::time_point> last_output() const;
  // Every process is dead. Ends the commands that init has not reported, which are lost if it `vanished`.
  void end_commands(bool vanished);
  // Adds the background processes that were killed at a limit since the last result.
  void tell_of_background(JobResult& result);

 private:
  // A command that has ended and left background processes.
  struct Lingering {
    std::string id;
    std::string description;
  };

  static constexpr Duration spare_delay = std::chrono::milliseconds(3);
  static constexpr Duration spare_lifetime = std::chrono::seconds(1);  // In an idle sandbox.

  void give_out_runners();
  void ask_for_runner();
  void ask_for_spare();
  void dismiss_runners_in_used_groups();
  void drop_spare();
  void take_ready(const wire::Report& report, PassedFds& fds);
  void take_end_of_unused_runner(const wire::Report& report);
  void note_lingering(uint32_t number, Command& command);
  void forget_lingering(uint32_t number);
  void note_background_kill(const wire::Report& report);
  void forget(Command& command);
  void watch_for_idleness();

  Loop& loop_;
  BackgroundIndex& background_;
  InitLink& init_;
  Duration idle_;
  std::function<void()> on_idle_;

  std::list<Command*> waiting_;
  std::map<uint32_t, Command*> running_;  // By their runners' numbers, as are the next four.
  std::set<uint32_t> preparing_;
  std::map<uint32_t, Runner> ready_;
  std::set<uint32_t> dismissed_;  // Until they have exited, they count against the limit on processes.
  std::map<uint32_t, Lingering> lingering_;
  std::map<std::string, const char*> background_kills_;             // Each warning, once, with its limit.
  std::map<const Command*, std::set<std::string>> network_limits_;  // Those that running commands have met.
  uint32_t last_number_ = wire::main_command;
  uint32_t last_in_used_group_ = wire::main_command;  // Each later runner has new cgroups.
  bool needs_new_groups_ = false;
  bool wants_spare_ = true;
  Clock::time_point opened_ = Clock::now();
  Clock::time_point last_end_;
  std::optional<Clock::time_point> last_output_of_ended_;
  bool is_rushed_ = false;  // The newest command came right after the end of another.
  bool held_back_ = false;
  bool is_frozen_ = false;
  bool is_busy_ = false;
  bool is_in_use_ = false;
  bool is_closing_ = false;
  bool has_cut_short_ = false;
  bool ended_ = false;
  Pending idle_timer_;
  Pending next_turn_;
  Pending spare_timer_;
  Pending spare_expiry_;
};

}  // namespace entomb
