#include "sandbox/init/watch.hpp"

#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>

#include "sandbox/init/hand_over.hpp"
#include "sandbox/system/network.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

// The places are constructed as they are needed. Pages that are never touched cost nothing, so a job pays for none.
alignas(Command) std::array<std::byte, sizeof(std::optional<Command>) * wire::max_commands> room_for_places;

}  // namespace

std::span<std::optional<Command>> Watch::places() const {
  return {reinterpret_cast<std::optional<Command>*>(room_for_places.data()), used_places_};
}

Try<> Watch::run() {
  while (!main_.has_exited() || has_children_) {
    // After SIGTERM the command's children get the rest of the grace period.
    if (main_.has_exited() && !main_.is_being_stopped()) ENTOMB_TRY(stop_what_main_has_left());
    if (main_.was_killed()) note_sandbox_stop();
    ENTOMB_TRY(main_.was_killed() ? reap(0) : take_turn());
  }
  ENTOMB_TRY(settle_commands(true));
  ENTOMB_TRY(shutdown_.report());
  return main_.report_end();
}

Try<> Watch::stop_what_main_has_left() {
  if (main_.has_exited_zero() && main_.spec().keep_layers)
    ENTOMB_TRY(shutdown_.begin(main_.spec().saves_image ? Shutdown::Aim::save : Shutdown::Aim::store_caches));
  return shutdown_.has_begun() ? success() : main_.kill();
}

Try<> Watch::take_turn() {
  constexpr size_t own_events = 2;
  std::array<pollfd, own_events + Command::event_count * (1 + wire::max_commands)> events;
  std::array<Command*, 1 + wire::max_commands> commands;
  size_t count = 0;
  commands[count++] = &main_;
  for (std::optional<Command>& place : places()) {
    if (place) commands[count++] = &*place;
  }
  const auto events_of = [&](size_t index) {
    return Command::Events(&events[own_events + index * Command::event_count], Command::event_count);
  };

  pollfd& died = events[0] = {deaths_, POLLIN, 0};
  pollfd& instructed = events[1] = {sandbox_.control, POLLIN, 0};
  const int64_t now = now_ns();
  int64_t wake = shutdown_.next_check();
  for (size_t i = 0; i < count; ++i) {
    commands[i]->ask_for_events(events_of(i), now);
    wake = std::min(wake, commands[i]->next_check(now));
  }
  const int64_t wait = std::max<int64_t>(wake - now, 0);
  const timespec timeout{wait / second, wait % second};
  ENTOMB_TRY(check(Step::resources, ::ppoll(events.data(), own_events + count * Command::event_count,
                                            wake == never ? nullptr : &timeout, nullptr)));

  for (size_t i = 0; i < count; ++i) ENTOMB_TRY(commands[i]->take_events(events_of(i)));
  if (signalfd_siginfo death{}; died.revents != 0) {
    ENTOMB_TRY(check(Step::resources, ::read(deaths_, &death, sizeof death)));
    ENTOMB_TRY(reap(WNOHANG));
  }
  for (size_t i = 0; i < count; ++i) ENTOMB_TRY(commands[i]->check_limits());
  ENTOMB_TRY(settle_commands(died.revents != 0));
  ENTOMB_TRY(shutdown_.go_on());
  if (shutdown_.leaves_open() && !has_children_ && main_.is_open()) ENTOMB_TRY(answer(shutdown_.report()));
  if (main_.is_being_stopped()) note_sandbox_stop();
  return instructed.revents != 0 ? obey() : success();
}

Try<> Watch::reap(int flags) {
  for (;;) {
    int status = 0;
    rusage usage{};
    const pid_t child = ::wait4(-1, &status, flags | __WALL | WUNTRACED, &usage);
    if (child < 0 && errno != ECHILD) return Failure{Step::resources, errno};
    has_children_ = child >= 0;
    if (child <= 0) return success();
    // Not WIFSTOPPED: in musl 1.2.3 that overflows an int for an exit code of 128 or more.
    if (!WIFEXITED(status) && !WIFSIGNALED(status)) {
      if (!pause_.is_active()) note_suspension(child, WSTOPSIG(status));
      continue;
    }
    shutdown_.note_death(child, status);
    ENTOMB_TRY(main_.note_death(child, status, usage));
    for (std::optional<Command>& place : places()) {
      if (place && place->is_written_by(child)) shutdown_.note_end_of_command();
      if (place) ENTOMB_TRY(place->note_death(child, status, usage));
    }
  }
}

void Watch::note_suspension(pid_t child, int signal) const {
  if (main_.awaits_dump(child)) return main_.lead_into_dump(signal);
  // If it asked to be traced by its parent, which is init, this lets it go, with the signal that stopped it.
  ::ptrace(PTRACE_DETACH, child, nullptr, static_cast<long>(signal));
  for (const std::optional<Command>& place : places()) {
    if (place) place->note_suspension(child);
  }
}

// Those that have reported go first, so that the death of a background process is told before the next result.
Try<> Watch::settle_commands(bool after_death) {
  const int64_t now = now_ns();
  for (const bool reported : {true, false}) {
    for (std::optional<Command>& place : places()) {
      if (!place || place->has_reported() != reported || !(after_death || place->wants_settling(now))) continue;
      ENTOMB_LET(const bool is_gone, place->settle());
      if (is_gone) place.reset();
    }
  }
  return success();
}

void Watch::note_sandbox_stop() {
  for (std::optional<Command>& place : places()) {
    if (place) place->note_sandbox_stop();
  }
}

Try<> Watch::obey() {
  using Kind = wire::Instruction::Kind;
  wire::Instruction instruction;
  PassedFds fds;
  if (receive_message(sandbox_.control, &instruction, sizeof instruction, fds) != sizeof instruction)
    return Failure{Step::resources, EPIPE};
  const auto [kind, number] = instruction;
  if (kind == Kind::make_sockets) return send_sockets(sandbox_.control);
  if (kind == Kind::measure) return report_use();
  if (number == wire::main_command) return obey_for_all(kind);
  if (kind == Kind::prepare || kind == Kind::prepare_in_used_group) {
    const Try<> prepared = prepare(number, kind == Kind::prepare_in_used_group);
    if (!prepared) report_failure(sandbox_.control, prepared.error(), number);
    return success();
  }
  const auto place = std::ranges::find_if(
      places(), [&](const auto& command) { return command && command->number() == instruction.command; });
  if (place == places().end()) return success();  // Nothing is left of it.
  if (kind == Kind::kill_background) return (*place)->kill();
  if (kind != Kind::drain) return (*place)->stop(kind == Kind::kill ? SIGKILL : SIGTERM);
  (*place)->drain_output(std::move(fds[0]), std::move(fds[1]));
  return success();
}

Try<> Watch::report_use() const {
  for (const std::optional<Command>& place : places()) {
    if (place && place->may_have_processes() && !place->has_reported()) ENTOMB_TRY(place->report_use());
  }
  return main_.report_use();
}

Try<> Watch::answer(const Try<>& outcome, std::span<const int> fds) const {
  const wire::Report report{.kind = wire::Report::Kind::answer, .failure = outcome ? Failure() : outcome.error()};
  return check(Step::resources, send_message(sandbox_.control, &report, sizeof report, fds));
}

Try<> Watch::send_layers() const {
  const Try<Fd> space = copy_namespace_with_layers(sandbox_);
  return space ? answer(success(), std::array{space.value().get()}) : answer(space.error());
}

bool Watch::has_processes() const {
  return std::ranges::any_of(places(), [](const auto& place) { return place && place->may_have_processes(); });
}

// If it has to stop any, the answer comes once the last has gone.
Try<> Watch::come_to_rest() {
  const Try<> begun = has_processes() ? shutdown_.begin(Shutdown::Aim::save_and_stay_open) : success();
  return shutdown_.has_begun() ? success() : answer(begun);
}

Try<> Watch::obey_for_all(wire::Instruction::Kind kind) {
  using Kind = wire::Instruction::Kind;
  if (kind == Kind::show_layers) return send_layers();
  if (kind == Kind::pause) return answer(pause_.begin());
  pause_.end();
  if (kind == Kind::resume) return success();
  if (kind == Kind::come_to_rest) return come_to_rest();
  if (kind == Kind::prepare_to_store) return has_processes() ? shutdown_.begin(Shutdown::Aim::store_caches) : success();
  if (shutdown_.has_begun() && !shutdown_.leaves_open()) {
    if (kind == Kind::kill) shutdown_.hurry();
    return success();
  }
  note_sandbox_stop();
  return main_.stop(kind == Kind::kill ? SIGKILL : SIGTERM);
}

std::optional<Command::OwnGroup> Watch::take_used_group() {
  for (std::optional<Command>& place : places()) {
    if (!place) continue;
    if (std::optional<Command::OwnGroup> group = place->pass_group_on()) {
      place.reset();
      return group;
    }
  }
  return std::nullopt;
}

Try<> Watch::prepare(uint32_t number, bool in_used_group) {
  if (!main_.is_open()) return success();  // The main command's end answers for this one too.
  Command::OwnGroup group = (in_used_group ? take_used_group() : std::nullopt).value_or(Command::OwnGroup{number});
  const uint32_t group_name = group.name;
  const auto index =
      static_cast<size_t>(std::ranges::find_if(places(), [](const auto& place) { return !place; }) - places().begin());
  if (index == wire::max_commands) return Failure{Step::commands};
  if (index == used_places_) {
    ++used_places_;
    new (&places().back()) std::optional<Command>();
  }

  std::optional<Command>& place = places()[index];
  const auto start = [&]() -> Try<> {
    ENTOMB_TRY(sandbox_.cgroups.check_room_for_runner());
    const bool is_new = group_name == number;
    if (is_new) ENTOMB_TRY(sandbox_.cgroups.make_child(number, group.files));
    return place.emplace(sandbox_, number, std::move(group), handovers_[index] = {}).fork_runner();
  };
  if (const auto started = start(); !started) {
    place.reset();
    (void)sandbox_.cgroups.remove_child(group_name);
    return started;
  }
  has_children_ = true;
  if (!in_used_group) place->give_up_reuse();
  return place->let_runner_go_on();
}

}  // namespace entomb::launcher
