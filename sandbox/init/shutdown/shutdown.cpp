#include "sandbox/init/shutdown/shutdown.hpp"

#include <algorithm>
#include <csignal>

#include "sandbox/init/shutdown/changes.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

// A tree is at rest when nothing in it has changed for this long.
constexpr int64_t quiet_time = 250 * millisecond;
constexpr int64_t longest_wait_for_rest = second;
// Init enforces no limit while it looks at the processes or the files, and its time counts against none.
constexpr int64_t longest_look = 5 * second;

// For each part of the trees, something that the last look has found changed. Untouched until it is needed.
std::array<std::optional<wire::FailedPath>, wire::max_mounts + 2> last_changes;

}  // namespace

Try<> Shutdown::begin(Aim aim) {
  if (has_begun() || main_.is_being_stopped()) return success();
  aim_ = aim;
  if (aim != Aim::store_caches) ENTOMB_TRY(trees_.add_image(sandbox_.order));
  if (trees_.parts().empty()) return success();
  phase_ = Phase::waiting;
  wait_ends_ = now_ns() + longest_wait_for_rest;
  if (!last_command_end_) note_end_of_command();
  wait_once_more();
  return success();
}

// Not by the clock for files, whose tick would take in the command's own last changes.
void Shutdown::note_end_of_command() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  last_command_end_ = {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
}

Try<> Shutdown::signal_all(int signal) {
  if (!leaves_open()) return main_.stop(signal);
  ENTOMB_TRY(sandbox_.pids.signal_all(signal));
  return signal == SIGTERM ? sandbox_.pids.signal_all(SIGCONT) : success();
}

void Shutdown::wait_once_more() {
  watched_since_ = file_time_now();
  due_ = now_ns() + quiet_time;
}

void Shutdown::hurry() {
  kill_by_ = std::min(kill_by_, now_ns() + longest_wait_for_rest);
  if (phase_ == Phase::terminating) due_ = std::min(due_, kill_by_);
}

Try<> Shutdown::go_on() {
  if (due_ == never || now_ns() < due_ || main_.was_killed()) return success();
  if (phase_ == Phase::terminating) return kill();
  const bool is_changing = look_for_changes(watched_since_);
  if (!is_changing || now_ns() >= wait_ends_) return terminate(is_changing);
  wait_once_more();
  return success();
}

void Shutdown::take_census() {
  if (!census_.take(trees_, now_ns() + longest_look)) is_unsure_ = true;
}

bool Shutdown::look_for_changes(ExtendedStatus::Time since) {
  take_census();  // It knows the logs.
  const int64_t deadline = now_ns() + longest_look;
  bool is_changing = false;
  for (size_t i = 0; const StoredTrees::Part& part : trees_.parts()) {
    const auto found = ChangeSearch(census_, since, deadline, part.overlay < 0)
                           .search(sandbox_.storage.get(), written_in(part.overlay).c_str());
    is_unsure_ |= !found;
    last_changes[i] = found ? found.value() : std::nullopt;
    is_changing |= last_changes[i++].has_value();
  }
  return is_changing;
}

// Busy processes are suspended for the census, or one could open a file between that and the signal. Idle ones are
// spared this, since their parents would notice.
Try<> Shutdown::terminate(bool is_changing) {
  if (is_changing) ENTOMB_TRY(sandbox_.pids.signal_all(SIGSTOP));
  // A writer may only be pausing, as an installer does that waits for the network.
  look_for_changes(std::min(last_command_end_.value_or(watched_since_), watched_since_));
  ENTOMB_TRY(signal_all(SIGTERM));
  phase_ = Phase::terminating;
  due_ = std::min(now_ns() + main_.spec().grace_ns, kill_by_);
  return is_changing ? sandbox_.pids.signal_all(SIGCONT) : success();
}

// A process may have begun to write only when it got SIGTERM. So the census is judged now, with all that still live as
// failures, and taken again.
Try<> Shutdown::kill() {
  ENTOMB_TRY(sandbox_.pids.signal_all(SIGSTOP));
  ENTOMB_TRY(tell_of_census());
  take_census();
  phase_ = Phase::killed;
  due_ = never;
  return signal_all(SIGKILL);
}

Try<> Shutdown::tell_of_census() {
  for (const Census::OpenFile& file : census_.open_files()) {
    if (!was_told_[file.tree] && !census_.was_finished(file)) ENTOMB_TRY(tell(file.tree, Cause::open_file, file.path));
  }
  if (census_.have_all_exited_zero()) return success();
  for (size_t i = 0; const StoredTrees::Part& part : trees_.parts()) {
    if (const auto& name = last_changes[i++]) ENTOMB_TRY(tell(part.tree, Cause::changing, *name));
  }
  return success();
}

Try<> Shutdown::report() {
  if (!has_begun()) return success();
  const Try<> judged = judge();
  phase_ = Phase::none;
  due_ = kill_by_ = never;
  is_unsure_ = was_told_[wire::Unfinished::image] = false;
  trees_.remove_image();
  return judged;
}

Try<> Shutdown::judge() {
  // A limit has killed the processes, at a moment that was not watched.
  if (main_.was_killed() && phase_ != Phase::killed) is_unsure_ = true;
  // While it waits, all may end by themselves.
  if (phase_ == Phase::waiting && !main_.was_killed()) return success();
  if (phase_ != Phase::waiting) ENTOMB_TRY(tell_of_census());
  if (!is_unsure_) return success();
  for (const StoredTrees::Part& part : trees_.parts()) ENTOMB_TRY(tell(part.tree, Cause::unknown));
  return success();
}

Try<> Shutdown::tell(uint32_t tree, Cause cause, const wire::FailedPath& path) {
  if (std::exchange(was_told_[tree], true)) return success();
  const wire::Report report{.kind = wire::Report::Kind::unfinished, .unfinished = {cause, tree}, .failed_path = path};
  return check(Step::resources, send_message(sandbox_.control, &report, sizeof report));
}

}  // namespace entomb::launcher
