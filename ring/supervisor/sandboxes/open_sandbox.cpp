#include "ring/supervisor/sandboxes/open_sandbox.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

OpenSandbox::OpenSandbox(JobServices& services, InitLink& init, Duration idle, std::function<void()> on_idle)
    : loop_(services.loop), background_(services.background), init_(init), idle_(idle), on_idle_(std::move(on_idle)) {
  give_out_runners();
  watch_for_idleness();
}

uint32_t OpenSandbox::most_commands(Duration age) {
  constexpr int64_t at_first = 100'000;
  constexpr int64_t each_second = 50;
  return static_cast<uint32_t>(std::min<int64_t>(at_first + each_second * (age / std::chrono::seconds(1)), INT32_MAX));
}

Result<> OpenSandbox::check_room() const {
  if (waiting_.size() >= most_waiting)
    return make_error(ErrorCode::queue_full, "{} commands wait in this sandbox", most_waiting)
        .with_fix("try again later");
  if (const uint32_t most = most_commands(Clock::now() - opened_); last_number_ >= most)
    return make_error(ErrorCode::too_large, "the sandbox has had its {} commands", most)
        .with_fix("wait a second for more, or open another");
  return success();
}

void OpenSandbox::add(Command& command, std::function<void()> on_finished) {
  require(!ended_, "a command for a sandbox that has ended");
  idle_timer_.reset();
  spare_expiry_.reset();
  // A used group can still hold small files of earlier commands. They count against the sandbox's limit in any case,
  // but must not count against a lower one.
  if (command.request().limits.memory.get() < command.spec().most_memory) needs_new_groups_ = true;
  is_rushed_ = Clock::now() - last_end_ < spare_delay;
  const auto on_waiting = [this, &command] {
    std::erase_if(running_, [&](const auto& entry) { return entry.second == &command; });
    waiting_.push_back(&command);
    give_out_runners();
  };
  command.set_owner({&init_, on_waiting, [this, &command, on_finished = std::move(on_finished)] {
                       forget(command);
                       on_finished();
                     }});
  command.begin();
}

void OpenSandbox::give_out_runners() {
  if (is_frozen_) return;
  if (needs_new_groups_) dismiss_runners_in_used_groups();
  while (!waiting_.empty() && !ready_.empty() && running_.size() < most_running && !held_back_) {
    Command& command = *waiting_.front();
    waiting_.pop_front();
    if (!command.admit()) continue;
    auto runner = ready_.extract(ready_.begin());
    running_[runner.key()] = &command;
    command.assign(std::move(runner.mapped()));
    if (is_rushed_) wants_spare_ = true;  // Then it is ready by the time that even a short command has ended.
  }
  const size_t wanted =
      std::max<size_t>(std::min(waiting_.size(), most_running - running_.size()), wants_spare_ ? 1 : 0);
  wants_spare_ = false;
  // The commands that they were for were refused or cancelled. A runner exits when its socket closes.
  while (ready_.size() > std::max<size_t>(wanted, 1)) ready_.erase(ready_.begin());
  while (ready_.size() + preparing_.size() + dismissed_.size() < wanted) ask_for_runner();
}

// Making and removing a command's cgroups takes longer than a short command runs.
void OpenSandbox::ask_for_runner() {
  using Kind = wire::Instruction::Kind;
  const bool is_first = last_number_ == wire::main_command;
  preparing_.insert(++last_number_);
  if (needs_new_groups_) return init_.send(Kind::prepare, last_number_);
  if (!is_first) last_in_used_group_ = last_number_;
  init_.send(Kind::prepare_in_used_group, last_number_);
}

void OpenSandbox::dismiss_runners_in_used_groups() {
  while (!ready_.empty() && ready_.begin()->first <= last_in_used_group_)
    dismissed_.insert(ready_.extract(ready_.begin()).key());
}

// When memory runs out for all jobs together, the kernel visits each memory cgroup hundreds of times, and the spare's
// is one of an idle sandbox's two. But beside background processes it stays, or they could take the last free pid.
void OpenSandbox::drop_spare() {
  if (lingering_.empty()) ready_.clear();
}

void OpenSandbox::take_report(const wire::Report& report, PassedFds& fds) {
  using Kind = wire::Report::Kind;
  if (report.kind == Kind::ready) return take_ready(report, fds);
  if (report.kind == Kind::killed_in_background) return note_background_kill(report);
  if (report.kind == Kind::background_gone) return forget_lingering(report.command);
  const auto running = running_.find(report.command);
  if (running == running_.end()) return take_end_of_unused_runner(report);
  Command& command = *running->second;
  if (report.kind == Kind::terminal) return command.take_terminal(std::move(fds[0]));
  if (report.kind == Kind::measured) return command.take_report(report);
  if (report.lingers) note_lingering(report.command, command);
  ask_for_spare();
  command.take_report(report);
  give_out_runners();
}

// Preparing a runner takes init about as long as a short command runs, and would delay that command's result. So it
// waits a moment, unless commands are coming so fast that the next one would then have to wait.
void OpenSandbox::ask_for_spare() {
  if (is_rushed_) {
    wants_spare_ = true;
  } else if (!spare_timer_) {
    spare_timer_ = loop_.after(spare_delay, [this] {
      wants_spare_ = true;
      give_out_runners();
    });
  }
}

void OpenSandbox::take_ready(const wire::Report& report, PassedFds& fds) {
  if (preparing_.erase(report.command) == 0) return;
  size_t next = 0;
  Runner runner = Runner::take(report.command, fds, next, true);
  // Without its fds the runner ends by itself, and that is reported as a failure.
  if (!runner.in) return void(preparing_.insert(report.command));
  ready_[report.command] = std::move(runner);
  give_out_runners();
}

// A process of the sandbox may have killed it, or init could not fork it. No other spare is asked for until the next
// command, or the two could go on for ever.
void OpenSandbox::take_end_of_unused_runner(const wire::Report& report) {
  if (report.kind != wire::Report::Kind::ended) return;
  ready_.erase(report.command);
  dismissed_.erase(report.command);
  if (preparing_.erase(report.command) > 0 && !waiting_.empty()) waiting_.front()->take_report(report);
  give_out_runners();
}

void OpenSandbox::note_lingering(uint32_t number, Command& command) {
  const std::string& id = command.result().id;
  lingering_[number] = {id, quote(join(command.request().argv, " ").substr(0, 100))};
  background_[id] = [this, number] { init_.send(wire::Instruction::Kind::kill_background, number); };
}

void OpenSandbox::forget_lingering(uint32_t number) {
  if (const auto command = lingering_.extract(number)) background_.erase(command.mapped().id);
}

void OpenSandbox::note_background_kill(const wire::Report& report) {
  const char* const limit = report.out_of_memory ? "memory" : "cpu";
  const auto command = lingering_.find(report.command);
  const std::string owner = command != lingering_.end() ? command->second.description : "an earlier command";
  background_kills_.emplace(report.out_of_memory
                                ? formatted("a background process of {} was killed for memory", owner)
                                : formatted("the background processes of {} were killed at its CPU limit", owner),
                            limit);
}

void OpenSandbox::tell_of_background(JobResult& result) {
  for (const auto& [warning, limit] : std::exchange(background_kills_, {})) {
    if (!result.hit(limit)) result.limits_hit.emplace_back(limit);
    result.warnings.push_back(warning);
  }
}

void OpenSandbox::forget(Command& command) {
  waiting_.remove(&command);
  last_end_ = Clock::now();
  last_output_of_ended_ = std::max(last_output_of_ended_, command.last_output());
  const bool was_running = std::erase_if(running_, [&](const auto& entry) { return entry.second == &command; }) > 0;
  const bool may_write = was_running && command.spec().action != CommandSpec::Action::get;
  if (is_closing_ && may_write && command.result().verdict != Verdict::exited) has_cut_short_ = true;
  if (command.spec().action == CommandSpec::Action::execute) tell_of_background(command.result());
  if (const auto met = network_limits_.extract(&command))
    std::ranges::copy(met.mapped(), std::back_inserter(command.result().limits_hit));
  if (ended_) return;
  // This can be called from inside give_out_runners().
  if (!waiting_.empty()) next_turn_ = loop_.after({}, [this] { give_out_runners(); });
  watch_for_idleness();
}

std::optional<Clock::time_point> OpenSandbox::last_output() const {
  std::optional<Clock::time_point> last = last_output_of_ended_;
  for (const auto& [number, command] : running_) last = std::max(last, command->last_output());
  return last;
}

void OpenSandbox::watch_for_idleness() {
  if (has_commands() || is_busy_) return;
  if (!is_in_use_ || idle_ == Duration()) idle_timer_ = loop_.after(idle_, on_idle_);
  spare_expiry_ = loop_.after(spare_lifetime, [this] { drop_spare(); });
}

void OpenSandbox::hold_back(bool held) {
  held_back_ = held;
  if (!held && !ended_) next_turn_ = loop_.after({}, [this] { give_out_runners(); });
}

void OpenSandbox::freeze(bool is_frozen) {
  if (std::exchange(is_frozen_, is_frozen) && !is_frozen) hold_back(held_back_);
}

void OpenSandbox::set_busy(bool is_busy) {
  is_busy_ = is_busy;
  idle_timer_.reset();
  if (!ended_) watch_for_idleness();
}

void OpenSandbox::set_in_use(bool is_in_use) {
  is_in_use_ = is_in_use;
  set_busy(is_busy_);
}

void OpenSandbox::note_trouble(const NetworkUse& use) {
  const auto is_same = [&](const NetworkUse& other) {
    return other.target == use.target && other.allowed == use.allowed;
  };
  for (const auto& [number, command] : running_) {
    std::vector<NetworkUse>& uses = command->result().network;
    const auto known = std::ranges::find_if(uses, is_same);
    NetworkUse& own = known != uses.end() ? *known : uses.emplace_back(NetworkUse{use.target, use.allowed});
    own.reason = use.reason;
    ++own.connections;
  }
}

void OpenSandbox::note_limit(const char* limit) {
  for (const auto& [number, command] : running_) network_limits_[command].emplace(limit);
}

void OpenSandbox::stop_commands(Verdict verdict) {
  for (const auto& [number, command] : std::map(running_)) command->stop(verdict);
}

void OpenSandbox::close_when_idle() {
  idle_ = {};
  watch_for_idleness();
}

void OpenSandbox::end_commands(bool vanished) {
  ended_ = true;
  idle_timer_.reset();
  next_turn_.reset();
  spare_timer_.reset();
  spare_expiry_.reset();
  ready_.clear();
  while (!lingering_.empty()) forget_lingering(lingering_.begin()->first);
  for (const auto& [number, command] : std::map(running_)) command->note_vanished();
  running_.clear();
  for (Command* command : std::exchange(waiting_, {}))
    vanished ? command->note_vanished() : command->stop(Verdict::cancelled);
}

}  // namespace entomb
