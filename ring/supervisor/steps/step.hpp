#pragma once

#include "ring/supervisor/steps/context.hpp"

namespace entomb {

// What a step needs of the supervisor and of init. It is known before the job leaves the queue.
struct StepNeeds {
  size_t held_fds = 0;     // Until the job's end.
  size_t passing_fds = 0;  // Only during the step's turn, so all steps can share them.
  uint64_t output_bytes = 0;
  bool files = false;   // Init is to hand over the sandbox's files at the end.
  bool layers = false;  // And what was written to each of its overlays.
};

// A helper that reads the job's files, with its sources.
constexpr size_t fds_for_helper = 15;

// One thing that is done for a sandbox before or after its main command. It lasts as long as the sandbox.
//
// A step ends its turn with done(), at once or later. One that prepares may call fail() in place of that. If the main
// command ends first, the step is withdrawn: its `work_` is dropped, and a late done() does nothing.
class Step {
 public:
  explicit Step(StepContext& context) : context_(context) {}
  Step(const Step&) = delete;
  virtual ~Step() = default;

  // These three are for the sandbox.
  void take_turn() {
    require(turn_ == Turn::ahead, "a step has one turn");
    turn_ = Turn::now;
    begin();
  }
  void hurry() {
    if (turn_ == Turn::now) cut_short();
  }
  void withdraw() {
    turn_ = Turn::over;
    work_.reset();
  }

  // Every step is told of these, whether or not it has had its turn.
  virtual void note_report(const wire::Report& /*of_main_command*/, PassedFds& /*fds*/) {}
  virtual void note_cancel() {}
  virtual void note_closing() {}  // Of an open sandbox, just before its processes are stopped.
  virtual void note_main_ended() {}
  virtual void note_finish() {}
  virtual void add_figures(Activity& /*activity*/) const {}
  // An error refuses this further command of an open sandbox.
  virtual Result<> check_command(Command& /*command*/) { return success(); }

 protected:
  virtual void begin() = 0;
  // A cancel has found the sandbox harvesting, and its moment has passed. The step must be done soon.
  virtual void cut_short() { work_.hurry(); }

  void done() {
    if (std::exchange(turn_, Turn::over) == Turn::now) context_.on_step_done();
  }
  void fail(Verdict verdict, Error error) const { context_.main.fail(verdict, std::move(error)); }

  [[nodiscard]] const Request& request() const { return context_.main.request(); }
  [[nodiscard]] const Plan& plan() const { return context_.main.plan(); }
  [[nodiscard]] JobResult& result() const { return context_.main.result(); }
  [[nodiscard]] JobServices& services() const { return context_.services; }

  StepContext& context_;
  Ticket work_;

 private:
  enum class Turn { ahead, now, over };
  Turn turn_ = Turn::ahead;
};

// A class of step, as the lists in lists.hpp name it.
struct StepKind {
  const char* name;  // As Activity shows it.
  // Unset if the job goes without the step.
  std::optional<StepNeeds> (*needs)(const Request&, const Plan&);
  std::unique_ptr<Step> (*make)(StepContext&);

  template <class Specific>
  static constexpr StepKind of(const char* name) {
    return {name, Specific::needs,
            [](StepContext& context) -> std::unique_ptr<Step> { return std::make_unique<Specific>(context); }};
  }
};

}  // namespace entomb
