#pragma once

#include <array>

#include "core/job/activity.hpp"
#include "core/job/capture.hpp"
#include "core/job/command_lifecycle.hpp"
#include "ring/supervisor/commands/output_pipe.hpp"
#include "ring/supervisor/commands/stdin_feed.hpp"
#include "ring/supervisor/commands/stdout_spooler.hpp"
#include "ring/supervisor/event_queue.hpp"
#include "ring/supervisor/sandboxes/init_link.hpp"
#include "ring/supervisor/services.hpp"
#include "ring/supervisor/submission.hpp"
#include "sandbox/supervisor/reports/denials.hpp"
#include "sandbox/supervisor/specs/command_spec.hpp"

namespace entomb {

// One command: a job's, an open sandbox's main one, or a further one, which may be a put or a get. It tells its
// lifecycle what happens, and carries out the actions.
class Command {
 public:
  // What a command asks of its sandbox.
  struct Owner {
    InitLink* init = nullptr;           // Not used after `on_finished`.
    std::function<void()> on_waiting;   // It is to be given a runner, with assign().
    std::function<void()> on_finished;  // It holds nothing any more. It must not be destroyed from there.
  };

  // Takes from `submission` all but a helper's attachments. `spec` supplies what the submission does not say.
  Command(JobServices& services, Submission& submission, Plan plan, JobHooks hooks, CommandSpec spec = {});
  Command(const Command&) = delete;

  void set_owner(Owner owner) { owner_ = std::move(owner); }
  // For a further command, which takes its defaults and its bounds from its sandbox's main one.
  void run_beside(Command& main);
  // These are for the steps of its sandbox.
  void keep_at_end(bool files, bool layers) {
    std::tie(spec_.keep_files, spec_.keep_layers) = std::pair(files, layers);
  }
  void note_given_files_in(std::shared_ptr<GivenFiles> given) { spec_.given_files = std::move(given); }
  void set_defaults(std::shared_ptr<const CommandDefaults> defaults, std::shared_ptr<const JobUser> user) {
    spec_.defaults = std::move(defaults);
    spec_.user = std::move(user);
  }
  void copy_checkout_in() { spec_.copies_checkout = true; }
  void join(std::shared_ptr<const PartnerEnds> ends) { spec_.partner_ends = std::move(ends); }
  void start_from(WarmStart start);
  void queue_helpers_as(Share share) { permit_.helpers_queue_as = std::move(share); }
  // Starts the clock for getting it to `exec`.
  void begin() { handle(CommandLifecycle::Admitted{}); }
  // Asks the hook whether it may still run, and refuses it if not. It asks only once.
  bool admit();
  void assign(Runner runner);
  // For `started`, `clue`, `measured` and `ended`.
  void take_report(const wire::Report& report);
  // Calls the `on_start` hook, once. What a command does can overtake init's report of its start, so this comes first.
  void announce_start();
  void take_terminal(Fd master);
  void note_vanished();
  void stop(Verdict verdict) { handle(CommandLifecycle::StopRequested{verdict}); }
  void fail(Verdict verdict, Error error) { handle(CommandLifecycle::Failed{verdict, std::move(error)}); }
  // Once it has finished.
  void deliver();

  Result<> write_stdin(std::string bytes, bool is_end, StdinFeed::Written written);
  Result<> resize(TerminalSize size);
  // The command's next write to it fails.
  void close_output(Stream stream);
  OutputPipe& pipe(Stream stream) { return streams_[static_cast<size_t>(stream)].pipe; }
  [[nodiscard]] Output output_so_far(Stream stream) const {
    return Capture(streams_[static_cast<size_t>(stream)].capture).finish();
  }
  [[nodiscard]] uint64_t bytes_printed() const { return streams_[0].capture.total() + streams_[1].capture.total(); }
  [[nodiscard]] std::optional<Clock::time_point> last_output() const;
  // With the figures that init last gave.
  [[nodiscard]] Activity activity() const;

  [[nodiscard]] const CommandSpec& spec() const { return spec_; }
  [[nodiscard]] const Request& request() const { return *spec_.request; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Permit& permit() const { return permit_; }
  [[nodiscard]] const JobHooks& hooks() const { return hooks_; }
  [[nodiscard]] FileAccess file_access(std::stop_token stop = {}) const;
  [[nodiscard]] CommandLifecycle::Phase phase() const { return lifecycle_.phase(); }
  [[nodiscard]] bool has_started() const { return started_.has_value(); }
  // Once it has finished: when it died, or was given up.
  [[nodiscard]] Clock::time_point ended_at() const { return ended_at_; }
  JobResult& result() { return result_; }
  // Once it has finished. Null without `stdout_artifact`.
  std::shared_ptr<Spool> take_spool() { return spooler_ ? spooler_->hand_over() : nullptr; }

  std::shared_ptr<const SandboxFiles> checkout;  // Of a main command whose request has a repo.

 private:
  struct CapturedStream {
    OutputPipe pipe;
    Capture capture;
  };

  void handle(CommandLifecycle::Event event);
  void perform(CommandLifecycle::Action action);
  void arm_timer(Clock::time_point time);
  void limit_stdin_file(Size memory);
  void send_spec();
  void take_sent(Result<CommandSpec::Sent> sent);
  void read_stdin_from(Fd source);
  void take_output(Stream stream, std::string_view bytes);
  void note_end_of_stream();
  [[nodiscard]] bool has_open_output() const;
  void drain_output();
  void take_end(const wire::Report& report);
  void finish();

  JobServices& services_;
  Plan plan_;
  CommandSpec spec_;
  JobHooks hooks_;
  Owner owner_;
  Permit permit_;
  JobResult result_;
  CommandLifecycle lifecycle_;
  EventQueue<CommandLifecycle> events_;

  Runner runner_;
  std::array<CapturedStream, 2> streams_;
  std::unique_ptr<StdoutSpooler> spooler_;
  StdinFeed stdin_;
  bool interactive_;
  Fd terminal_;                           // The master side.
  std::optional<TerminalSize> new_size_;  // Asked for before there was a terminal.
  Ticket sending_;
  Pending timer_;
  std::vector<WitnessedClue> clues_;
  std::optional<wire::Use> use_;
  bool has_background_ = false;
  bool is_lingering_ = false;  // It has ended, and its pipes are still read.
  int wait_status_ = 0;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> admitted_;
  std::optional<Clock::time_point> started_;
  Clock::time_point ended_at_;
};

}  // namespace entomb
