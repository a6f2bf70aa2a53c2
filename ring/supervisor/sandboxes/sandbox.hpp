#pragma once

#include "ring/supervisor/sandboxes/snapshots.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {

// One sandbox, from the queue to its result. It runs its steps and its main command as its lifecycle says, and passes
// init's reports on. It knows no feature. A job is a sandbox whose main command is the user's. An open sandbox has
// further commands.
class Sandbox {
 public:
  struct Listener {
    std::function<void()> on_open;
    std::function<void()> on_finished;  // It holds nothing any more. It must not be destroyed from there.
  };

  Sandbox(JobServices& services, Submission submission, Plan plan, JobHooks hooks, Listener listener);
  Sandbox(const Sandbox&) = delete;

  void admit();
  void cancel();
  // These are for an open sandbox, and are as in Supervisor. A close cancels one that is not yet open.
  Result<> set_rules(const std::vector<std::string>& allow);
  Result<uint16_t> forward(ForwardOrder order);
  void stop_forwarding(uint16_t local_port) const {
    if (context_.network) context_.network->stop_forwarding(local_port);
  }
  void store(Snapshots::Order order);
  void close(const std::string& save, const std::function<void(Result<>)>& decided);
  void close_when_idle();
  void hold_back(bool held) {
    if (context_.open) context_.open->hold_back(held);
  }

  // What its files take, once its main command has ended. Unset if they are on disk, or not there.
  [[nodiscard]] std::optional<Size> memory_in_harvest() const {
    return context_.files ? context_.files->memory() : std::nullopt;
  }
  // Cuts its harvest short, and makes its verdict `lost`.
  void lose_harvest(const Error& why);

  // Asks init what it and its commands use, unless no process runs. The commands have the answer once `is_measuring`
  // is false.
  void measure();
  [[nodiscard]] bool is_measuring() const { return is_measuring_ && has_processes(); }
  [[nodiscard]] Activity activity() const;

  // Starts a further command, or refuses it.
  void run(Command& command, std::function<void()> on_finished);
  Command& main() { return main_; }
  [[nodiscard]] bool is_job() const { return main_.plan().kind == RequestKind::job; }
  // The number of its cgroups, once it has been built.
  [[nodiscard]] uint64_t group() const { return context_.built.group; }

 private:
  void handle(SandboxLifecycle::Event event);
  void perform(SandboxLifecycle::Action action);
  void withdraw_step();
  void run_main();
  void finish();

  [[nodiscard]] bool has_processes() const {
    return lifecycle_.phase() == SandboxLifecycle::Phase::running && !has_last_report_;
  }
  [[nodiscard]] Result<> check_is_open() const;
  Result<> check_command(Command& command);
  void take_report(const wire::Report& report, PassedFds& fds);
  void take_last_report(const wire::Report& report, PassedFds& fds);
  void note_open();
  void note_idle();
  void begin_closing(Closing reason);
  void note_vanished();
  void note_main_finished();

  Listener listener_;
  Command main_;
  SandboxLifecycle lifecycle_;
  EventQueue<SandboxLifecycle> events_;
  StepContext context_;
  InitLink init_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<const StepKind*> kinds_;    // Of those.
  std::unique_ptr<Snapshots> snapshots_;  // Null until one is wanted.
  Step* current_step_ = nullptr;
  Pending wrap_up_;
  std::optional<Error> why_harvest_was_lost_;
  bool has_last_report_ = false;
  bool is_measuring_ = false;
  bool can_be_renewed_ = false;
  bool closing_when_idle_ = false;
};

}  // namespace entomb
