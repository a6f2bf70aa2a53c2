#include "ring/supervisor/sandboxes/sandbox.hpp"

#include "core/base/format.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"

namespace entomb {
namespace {

constexpr Duration wrap_up_time = std::chrono::milliseconds(50);

SandboxSpec seed_of(Submission& submission) {
  const bool open = submission.kind == RequestKind::sandbox;
  return {.open = open,
          .piped_stdin = open || submission.may_need_pipe(),
          .attachments = std::move(submission.attachments)};
}

Command make_main(JobServices& services, Submission submission, JobHooks hooks) {
  const Request& request = *submission.request;
  const bool publishes = may_publish(request, submission.kind);
  const CommandSpec spec{
      .action = submission.kind == RequestKind::sandbox ? CommandSpec::Action::open : CommandSpec::Action::execute,
      .given_files = publishes ? std::make_shared<GivenFiles>() : nullptr,
      .keep_files = request.diff || !request.collect.empty() || hooks.on_files || publishes,
      .keep_layers = publishes,
      .seal_home = submission.seal_home};
  return {services, std::move(submission), std::move(hooks), spec};
}

// A helper's files go to whoever started it, and are not stored.
SandboxLifecycle::Needs needs_of(const Command& main) {
  const Request& request = main.request();
  const bool has_files = request.has_artifacts() || !request.scratch.empty();
  return {request.repo.has_value(),
          request.diff,
          has_files && !main.hooks().on_files,
          !request.warm.python.empty(),
          main.spec().keep_layers,
          request.partner != nullptr};
}

// Some of the files may lie in an image or a cache, which the store removes once it is replaced and nobody holds it.
std::shared_ptr<const SandboxFiles> with_their_trees(const std::shared_ptr<const SandboxFiles>& files,
                                                     const JobTrees& trees) {
  return {std::make_shared<std::pair<std::shared_ptr<const SandboxFiles>, JobTrees>>(files, trees), files.get()};
}

}  // namespace

Sandbox::Sandbox(JobServices& services, Submission submission, JobHooks hooks, Listener listener)
    : services_(services),
      listener_(std::move(listener)),
      spec_(seed_of(submission)),
      main_(make_main(services, std::move(submission), std::move(hooks))),
      lifecycle_(needs_of(main_)),
      save_(request().save),
      init_(services.loop, {[this](const wire::Report& report, PassedFds& fds) { take_report(report, fds); },
                            [this] { note_vanished(); }}) {
  // The main command's runner comes with the sandbox, so there is nothing to ask for.
  main_.set_owner({&init_, [] {}, [this] { note_main_finished(); }});
}

void Sandbox::handle(SandboxLifecycle::Event event) {
  events_.handle(lifecycle_, event, [this](SandboxLifecycle::Action action) { perform(action); });
}

void Sandbox::perform(SandboxLifecycle::Action action) {
  using Action = SandboxLifecycle::Action;
  switch (action) {
    case Action::check_out:
      return check_out();
    case Action::find_sources:
      return find_sources();
    case Action::warm_up:
      return warm_up();
    case Action::build:
      return build();
    case Action::run_main:
      return run_main();
    case Action::cancel_main:
      return main_.stop(Verdict::cancelled);
    case Action::await_partner:
      return await_partner();
    case Action::diff:
      return diff();
    case Action::publish:
      return publish();
    case Action::store:
      return store();
    case Action::arm_wrap_up_timer:
      wrap_up_ = services_.loop.after(wrap_up_time, [this] { handle(SandboxLifecycle::Event::timer_expired); });
      return;
    case Action::hurry_step:
      return step_.hurry();
    case Action::finish:
      return finish();
  }
}

void Sandbox::admit() {
  main_.begin();
  if (!main_.admit()) return;
  if (const auto checked = check_host(); !checked) return main_.fail(Verdict::refused, checked.error());
  if (request().partner) {
    partnership_ = std::make_unique<Partnership>(services_, main_);
    if (const auto started = partnership_->start(); !started) return main_.fail(Verdict::refused, started.error());
  }
  handle(SandboxLifecycle::Event::admitted);
}

void Sandbox::cancel() {
  if (partnership_) partnership_->cancel();
  handle(SandboxLifecycle::Event::cancel_requested);
}

void Sandbox::take_report(const wire::Report& report, PassedFds& fds) {
  if (report.command != wire::main_command) {
    if (open_) open_->take_report(report, fds);
    return;
  }
  if (report.kind == wire::Report::Kind::sockets) {
    if (proxy_) proxy_->own_loopback().take({std::move(fds[0]), std::move(fds[1])});
    return;
  }
  if (report.kind == wire::Report::Kind::terminal) return main_.take_terminal(std::move(fds[0]));
  if (report.kind == wire::Report::Kind::ended) return take_last_report(report, fds);
  if (spec_.open && !open_) note_open();
  main_.take_report(report);
}

void Sandbox::note_open() {
  open_ = std::make_unique<OpenSandbox>(services_, init_, request().limits.idle, [this] { note_idle(); });
  if (closing_when_idle_) open_->close_when_idle();
  listener_.on_open();
}

void Sandbox::run(Command& command, std::function<void()> on_finished) {
  const auto may_run = [&]() -> Result<> {
    if (!open_ || has_last_report_ || main_.phase() != CommandLifecycle::Phase::running)
      return make_error(ErrorCode::sandbox_closed, "the sandbox {} is not open", main_.result().id);
    ENTOMB_TRY(open_->check_room());
    const auto& given = main_.spec().given_files;
    if (given && command.spec().pieces) ENTOMB_TRY(given->add_put(*command.spec().pieces));
    return settle_controls(command.request(), missing_, command.result());
  };
  command.keep_within(request().limits);
  command.set_defaults(trees_.defaults);
  command.result().image = main_.result().image;
  const Result<> allowed = may_run();
  if (allowed) return open_->add(command, std::move(on_finished));
  command.set_owner({.on_finished = std::move(on_finished)});
  command.fail(Verdict::refused, allowed.error());
}

void Sandbox::close(const std::string& save) {
  if (!save.empty()) save_ = save;
  if (open_) open_->note_closing();
  main_.has_started() ? main_.stop(Verdict::exited) : cancel();
}

void Sandbox::close_when_idle() {
  closing_when_idle_ = true;
  if (open_ && !has_last_report_) open_->close_when_idle();
}

void Sandbox::note_idle() {
  if (main_.phase() != CommandLifecycle::Phase::running) return;
  was_idle_ = !closing_when_idle_;
  was_drained_ = closing_when_idle_;
  open_->note_closing();
  main_.stop(was_idle_ ? Verdict::wall_limit : Verdict::cancelled);
}

void Sandbox::take_last_report(const wire::Report& report, PassedFds& fds) {
  has_last_report_ = true;
  if (open_) open_->end_commands(false);
  if (report.cold_start == wire::ColdStart::files_changed) services_.templates.forget(main_.spec().warm_dump);
  if (report.started_ns != 0 && fds.size() == 3) {
    files_ = services_.workers.share(
        SandboxFiles{std::move(scratch_), std::move(fds[0]), std::move(fds[1]), std::move(fds[2])});
    if (main_.hooks().on_files) handed_over_ = with_their_trees(files_, trees_);
  } else if (report.started_ns != 0 && main_.spec().keep_files) {
    main_.result().error = make_error(ErrorCode::system, "cannot reach the job's files").with_fix("check ulimit -n");
  }
  // The workspace holds its memory until init has exited. If that is much of the total, the next job must not meet it.
  const std::optional<Size> total = services_.launcher.memory_bound().total;
  if (total && report.peak_memory >= total->bytes / 16)
    return init_.dismiss([this, report] { main_.take_report(report); });
  built_.last_peak_memory = report.peak_memory;
  // With cgroup v1 the pids group stays, and its count of refused forks cannot be reset.
  can_be_renewed_ = spec_.resident && !report.pids_hit && report.failure.step == wire::Step::none;
  main_.take_report(report);
}

void Sandbox::note_vanished() {
  services_.pool.drop_spares();  // If it was the launcher that died, they are dying too.
  if (open_) open_->end_commands(true);
  main_.note_vanished();
}

void Sandbox::note_main_finished() {
  JobResult& result = main_.result();
  if (proxy_) std::exchange(proxy_, {})->report(result);
  if (open_) open_->tell_of_background(result);
  if (was_idle_ && result.verdict == Verdict::wall_limit) result.limits_hit.emplace_back("idle");
  using Event = SandboxLifecycle::Event;
  handle(has_last_report_ && main_.has_started() ? Event::ended_after_running : Event::ended_without_files);
}

void Sandbox::finish() {
  step_.reset();
  wrap_up_.reset();
  init_.stop();
  tell_of_unpublished();
  trees_ = {};
  if (can_be_renewed_) {
    services_.pool.give_back(spec_, std::move(built_));
  } else if (built_.control) {
    services_.pool.retire(std::move(built_));
  }
  listener_.on_finished();
}

void Sandbox::deliver() {
  if (handed_over_) main_.hooks().on_files(std::move(handed_over_));
  main_.deliver();
}

}  // namespace entomb
