#include "ring/supervisor/sandboxes/sandbox.hpp"

#include "core/base/format.hpp"

namespace entomb {
namespace {

constexpr Duration wrap_up_time = std::chrono::milliseconds(50);

Error as_failed_save(const Error& cause) {
  if (cause.is(ErrorCode::sandbox_closed)) return cause;
  Error error = in_field("save", ErrorCode::save_failed, Result<>(cause)).error();
  error.message += ". The sandbox is still open";
  error.fix.clear();
  return error;
}

}  // namespace

Sandbox::Sandbox(JobServices& services, Submission submission, Plan plan, JobHooks hooks, Listener listener)
    : listener_(std::move(listener)),
      main_(services, submission, std::move(plan), std::move(hooks)),
      context_{.services = services,
               .main = main_,
               .init = init_,
               .lifecycle = lifecycle_,
               .on_step_done = [this] { handle(SandboxLifecycle::Event::step_done); },
               .build_step = submission.build_step,
               .spec = spec_for(main_.request(), main_.plan(), std::move(submission.attachments))},
      init_(services.loop, {[this](const wire::Report& report, PassedFds& fds) { take_report(report, fds); },
                            [this] { note_vanished(); }}) {
  context_.spec.is_bare = !submission.build_step.empty();
  if (submission.origin) {
    context_.trees = submission.origin->trees;
    context_.changed_rules = submission.origin->changed_rules;
  }
  StepList list(main_.request(), main_.plan());
  lifecycle_ = SandboxLifecycle(list.counts);
  steps_.reserve(list.kinds.size());
  for (const StepKind* kind : list.kinds) steps_.push_back(kind->make(context_));
  kinds_ = std::move(list.kinds);
  main_.keep_at_end(list.needs.files, list.needs.layers);
  // The main command's runner comes with the sandbox, so there is nothing to ask for.
  main_.set_owner({&init_, [] {}, [this] { note_main_finished(); }});
}

void Sandbox::handle(SandboxLifecycle::Event event) {
  events_.handle(lifecycle_, event, [this](SandboxLifecycle::Action action) { perform(action); });
}

void Sandbox::perform(SandboxLifecycle::Action action) {
  using Action = SandboxLifecycle::Action;
  switch (action) {
    case Action::begin_step:
      withdraw_step();
      current_step_ = steps_.at(lifecycle_.step()).get();
      return current_step_->take_turn();
    case Action::run_main:
      return run_main();
    case Action::cancel_main:
      return main_.stop(Verdict::cancelled);
    case Action::arm_wrap_up_timer:
      wrap_up_ = context_.services.loop.after(wrap_up_time, [this] { handle(SandboxLifecycle::Event::timer_expired); });
      return;
    case Action::hurry_step:
      return current_step_->hurry();
    case Action::finish:
      return finish();
  }
}

void Sandbox::withdraw_step() {
  if (current_step_ != nullptr) std::exchange(current_step_, nullptr)->withdraw();
}

void Sandbox::admit() {
  main_.begin();
  if (main_.admit()) handle(SandboxLifecycle::Event::admitted);
}

void Sandbox::cancel() {
  if (snapshots_) snapshots_->give_up();
  for (const auto& step : steps_) step->note_cancel();
  handle(SandboxLifecycle::Event::cancel_requested);
}

void Sandbox::lose_harvest(const Error& why) {
  why_harvest_was_lost_ = why;
  cancel();
}

void Sandbox::run_main() {
  withdraw_step();
  BuiltSandbox& built = context_.built;
  require(built.control && built.init, "no step has built the sandbox");
  init_.start(built.control.get(), *built.init);
  main_.assign(std::move(built.runner));
}

void Sandbox::take_report(const wire::Report& report, PassedFds& fds) {
  using Kind = wire::Report::Kind;
  if (report.command != wire::main_command) {
    if (context_.open) context_.open->take_report(report, fds);
    return;
  }
  if (report.kind == Kind::measured) {
    is_measuring_ = false;
    return main_.take_report(report);
  }
  for (const auto& step : steps_) step->note_report(report, fds);
  if (snapshots_) snapshots_->take_report(report, fds);
  if (context_.network) context_.network->take_report(report, fds);
  if (report.kind == Kind::terminal) return main_.take_terminal(std::move(fds[0]));
  if (report.kind == Kind::ended) return take_last_report(report, fds);
  if (report.kind != Kind::started && report.kind != Kind::clue) return;  // It was for a step.
  if (!is_job() && !context_.open) note_open();
  main_.take_report(report);
}

// One question at a time, so that no number of clients can fill init's socket.
void Sandbox::measure() {
  if (has_processes() && !std::exchange(is_measuring_, true))
    init_.send(wire::Instruction::Kind::measure, wire::main_command);
}

Activity Sandbox::activity() const {
  Activity activity = main_.activity();
  if (current_step_ != nullptr) {
    activity.step = kinds_.at(lifecycle_.step())->name;
  } else if (check_is_open()) {
    activity.step = snapshots_ && !snapshots_->is_idle() ? "snapshot" : "open";
  }
  if (const auto time = context_.open ? context_.open->last_output() : std::nullopt)
    activity.last_output_ns = wall_time_of(*time);
  for (const auto& step : steps_) step->add_figures(activity);
  return activity;
}

void Sandbox::note_open() {
  context_.open =
      std::make_unique<OpenSandbox>(context_.services, init_, main_.request().limits.idle, [this] { note_idle(); });
  if (closing_when_idle_) context_.open->close_when_idle();
  listener_.on_open();
}

Result<> Sandbox::check_is_open() const {
  if (context_.open && !has_last_report_ && main_.phase() == CommandLifecycle::Phase::running) return success();
  return make_error(ErrorCode::sandbox_closed, "the sandbox {} is not open", context_.main.result().id);
}

Result<> Sandbox::check_command(Command& command) {
  ENTOMB_TRY(check_is_open());
  ENTOMB_TRY(context_.open->check_room());
  for (const auto& step : steps_) ENTOMB_TRY(step->check_command(command));
  return success();
}

void Sandbox::run(Command& command, std::function<void()> on_finished) {
  command.run_beside(main_);
  const Result<> allowed = check_command(command);
  if (allowed) return context_.open->add(command, std::move(on_finished));
  command.set_owner({.on_finished = std::move(on_finished)});
  command.fail(Verdict::refused, allowed.error());
}

void Sandbox::store(Snapshots::Order order) {
  if (const Result<> open = check_is_open(); !open) return order.done(open.error());
  if (!snapshots_) snapshots_ = std::make_unique<Snapshots>(context_);
  snapshots_->add(std::move(order));
}

Result<> Sandbox::set_rules(const std::vector<std::string>& allow) {
  ENTOMB_TRY(check_is_open());
  ENTOMB_TRY(context_.need_network().set_rules(allow));
  context_.changed_rules = allow;
  return success();
}

Result<uint16_t> Sandbox::forward(ForwardOrder order) {
  ENTOMB_TRY(check_is_open());
  return context_.need_network().forward(std::move(order));
}

void Sandbox::close(const std::string& save, const std::function<void(Result<>)>& decided) {
  const auto end = [this, decided] {
    decided(success());
    begin_closing(Closing::asked);
    main_.has_started() ? main_.stop(Verdict::exited) : cancel();
  };
  const std::string name = save.empty() ? main_.request().save : save;
  const bool has_work = !name.empty() || (snapshots_ && !snapshots_->is_idle());
  if (save.empty() && !(has_work && check_is_open())) return end();
  store({Snapshots::Order::Kind::close, name,
         [this, name, is_named = !save.empty(), end, decided](Result<SandboxCopy> copy) {
           // One that has ended meanwhile has a result, which says why.
           if (!copy && !is_named && copy.error().is(ErrorCode::sandbox_closed)) return decided(success());
           // No later try could do better. The harvest meets the same denial, and puts it in the result.
           if (!copy && !is_named && copy.error().is(ErrorCode::denied)) return end();
           if (!copy) return decided(as_failed_save(copy.error()));
           context_.saved_as = name;
           std::ranges::move(copy.value().warnings, std::back_inserter(main_.result().warnings));
           end();
         }});
}

void Sandbox::close_when_idle() {
  closing_when_idle_ = true;
  if (context_.open && !has_last_report_) context_.open->close_when_idle();
}

void Sandbox::note_idle() {
  if (main_.phase() != CommandLifecycle::Phase::running) return;
  begin_closing(closing_when_idle_ ? Closing::drain : Closing::idle);
  main_.stop(closing_when_idle_ ? Verdict::cancelled : Verdict::wall_limit);
}

void Sandbox::begin_closing(Closing reason) {
  if (!context_.open || has_last_report_ || context_.closing != Closing::not_yet) return;
  context_.closing = reason;
  context_.open->note_closing();
  if (snapshots_) snapshots_->give_up();
  for (const auto& step : steps_) step->note_closing();
}

void Sandbox::take_last_report(const wire::Report& report, PassedFds& fds) {
  has_last_report_ = true;
  if (snapshots_) snapshots_->give_up();
  if (context_.open) context_.open->end_commands(false);
  context_.has_run = report.started_ns != 0;
  if (context_.has_run && fds.size() == 4) {
    context_.files = context_.services.workers.share(SandboxFiles{
        std::move(context_.scratch), std::move(fds[0]), std::move(fds[1]), std::move(fds[2]), std::move(fds[3])});
  } else if (context_.has_run && main_.spec().keep_files) {
    main_.result().error = make_error(ErrorCode::system, "cannot reach the job's files").with_fix("check ulimit -n");
  }
  // The workspace holds its memory until init has exited. If that is much of the total, the next job must not meet it.
  const std::optional<Size> total = context_.services.launcher.memory_bound().total;
  if (total && report.peak_memory >= total->bytes / 16)
    return init_.dismiss([this, report] { main_.take_report(report); });
  context_.built.last_peak_memory = report.peak_memory;
  // With cgroup v1 the pids group stays, and its count of refused forks cannot be reset.
  can_be_renewed_ = context_.spec.resident && !report.pids_hit && report.failure.step == wire::Step::none;
  main_.take_report(report);
}

void Sandbox::note_vanished() {
  context_.services.pool.drop_spares();  // If it was the launcher that died, they are dying too.
  if (context_.open) context_.open->end_commands(true);
  main_.note_vanished();
}

void Sandbox::note_main_finished() {
  JobResult& result = main_.result();
  // A job that was being stopped keeps that verdict if its init dies meanwhile.
  if (!has_last_report_ && result.started_ns != 0 && main_.spec().keep_files && !result.error)
    result.error = make_error(ErrorCode::sandbox_lost, "the sandbox was killed from outside, and its files are lost");
  if (snapshots_) snapshots_->give_up();
  if (context_.network) context_.network->close_to_visitors();
  for (const auto& step : steps_) step->note_main_ended();
  if (context_.open) context_.open->tell_of_background(result);
  if (context_.closing == Closing::idle && result.verdict == Verdict::wall_limit)
    result.limits_hit.emplace_back("idle");
  handle(SandboxLifecycle::Event::main_ended);
}

void Sandbox::finish() {
  withdraw_step();
  wrap_up_.reset();
  context_.end_network();
  init_.stop();
  if (why_harvest_was_lost_) {
    JobResult& result = main_.result();
    result.verdict = Verdict::lost;
    result.exit_code.reset();
    result.error = why_harvest_was_lost_;
  }
  for (const auto& step : steps_) step->note_finish();
  context_.trees = {};
  Pool& pool = context_.services.pool;
  if (can_be_renewed_) {
    pool.give_back(context_.spec, std::move(context_.built));
  } else if (context_.built.control) {
    pool.retire(std::move(context_.built));
  }
  listener_.on_finished();
}

}  // namespace entomb
