#include "ring/supervisor/memory_guard.hpp"

#include <algorithm>

namespace entomb {
namespace {

constexpr Duration time_to_drop_caches = std::chrono::milliseconds(20);  // Until a worker has begun to free them.
constexpr Duration longest_pause = std::chrono::milliseconds(250);
constexpr Duration time_to_die = std::chrono::seconds(1);

// v2 tells of no threshold, and v1's would count cached files. So the guard looks again when the room that is left
// could be gone, at a speed that few jobs reach.
Duration time_to_fill(uint64_t held, uint64_t mark) {
  constexpr uint64_t bytes_per_nanosecond = 8;
  const Duration pause(static_cast<int64_t>((mark - std::min(held, mark)) / bytes_per_nanosecond));
  return std::clamp<Duration>(pause, std::chrono::milliseconds(2), longest_pause);
}

// A process that dies unmaps its shared memory before that is freed, and meanwhile it looks like files.
MemoryUse with_dying_processes(MemoryUse whole, uint64_t recent_processes) {
  const uint64_t dying = std::min(recent_processes - std::min(whole.processes, recent_processes), whole.tmpfs);
  return {.processes = whole.processes + dying, .tmpfs = whole.tmpfs - dying, .kernel = whole.kernel};
}

// This blocks. It fails only if the launcher's cgroups are gone, and every sandbox with them.
Result<std::vector<MemoryGuard::Victim>> find_victims(const MemoryGauge& gauge, uint64_t mark,
                                                      uint64_t recent_processes, const MemoryGuard::Holders& holders) {
  for (bool has_dropped_caches = false;; has_dropped_caches = true) {
    ENTOMB_LET(const MemorySurvey survey, gauge.survey());
    auto victims =
        MemoryGuard::choose_victims(mark, with_dying_processes(survey.whole, recent_processes), survey.groups, holders);
    // A job that walks a large tree leaves much in the kernel's caches, and no sandbox should be lost for that.
    if (victims.empty() || has_dropped_caches || survey.whole.kernel < mark / 8) return victims;
    gauge.drop_kernel_caches();
  }
}

}  // namespace

std::vector<MemoryGuard::Victim> MemoryGuard::choose_victims(uint64_t mark, MemoryUse whole,
                                                             const std::map<uint64_t, MemoryUse>& groups,
                                                             const Holders& holders) {
  uint64_t all = whole.all();
  uint64_t files = whole.files();
  const auto count_as_freed = [&](uint64_t of_files, uint64_t of_processes) {
    all -= std::min(all, of_files + of_processes);
    files -= std::min(files, of_files);
  };
  struct Candidate {
    Victim victim;
    uint64_t processes;
  };
  std::vector<Candidate> candidates;
  uint64_t most_in_processes = 0;
  for (const auto& [number, use] : groups) {
    const auto holder = holders.find(number);
    if (holder == holders.end()) {
      count_as_freed(use.files(), use.processes);  // It is being killed, or its files are being collected.
    } else if (!holder->second.waiting_files) {
      candidates.push_back({{holder->second.id, Size{use.files() + holder->second.checkout}}, use.processes});
      most_in_processes = std::max(most_in_processes, use.processes);
    }
  }
  for (const auto& [number, holder] : holders) {
    if (holder.waiting_files) candidates.push_back({{holder.id, holder.waiting_files.value_or(Size())}, 0});
  }
  std::ranges::sort(candidates, std::greater(), [](const Candidate& candidate) { return candidate.victim.files; });

  std::vector<Victim> victims;
  for (const auto& [victim, processes] : candidates) {
    const uint64_t room_for_files = most_in_processes > victim.files.bytes ? mark : mark / 4 * 3;
    if (all <= mark || files <= room_for_files) break;
    victims.push_back(victim);
    count_as_freed(victim.files.bytes, processes);
  }
  return victims;
}

// What lies above it is the room in which jobs go on while a victim's files are freed.
uint64_t MemoryGuard::mark() const {
  const uint64_t total = launcher_.memory_bound().total.value_or(Size()).bytes;
  return total - std::min(std::clamp(total / 16, mebibytes(16).bytes, mebibytes(512).bytes), total / 4);
}

Size MemoryGuard::room() const {
  return launcher_.memory_bound().gauge ? Size{mark() - std::min(held_, mark())} : unlimited_size;
}

void MemoryGuard::wake() {
  if (!launcher_.memory_bound().gauge) return;
  may_have_grown_ = true;
  if (!std::exchange(is_watching_, true)) check_after(time_to_fill(held_, mark()));
}

void MemoryGuard::check_after(Duration pause) {
  timer_ = loop_.after(pause, [this] { check(); });
}

void MemoryGuard::go_on_while_busy(Duration pause) {
  is_watching_ = may_have_grown_;
  if (is_watching_) check_after(pause);
}

void MemoryGuard::note_processes(uint64_t bytes) {
  const auto now = Clock::now();
  if (bytes < recent_processes_ && now < recent_processes_at_ + time_to_die) return;
  recent_processes_ = bytes;
  recent_processes_at_ = now;
}

void MemoryGuard::check() {
  may_have_grown_ = owner_.is_busy();
  const auto& gauge = launcher_.memory_bound().gauge;
  const Result<MemoryUse> whole = gauge ? gauge->whole() : MemoryUse();
  const uint64_t held_before = std::exchange(held_, whole ? whole.value().all() : 0);
  if (whole) note_processes(whole.value().processes);
  const bool is_being_freed = held_ + mebibytes(1).bytes < held_before;
  if (held_ <= mark()) {
    has_just_dropped_caches_ = false;
    return go_on_while_busy(time_to_fill(held_, mark()));
  }
  if (is_being_freed) return check_after(time_to_fill(held_, mark()));

  // Checkouts and templates can be made again, so they go first. They get only one turn, since jobs may keep
  // refilling the caches.
  has_just_dropped_caches_ = !has_just_dropped_caches_ && owner_.drop_caches();
  if (has_just_dropped_caches_) return check_after(time_to_drop_caches);

  Holders holders = owner_.holders();
  // A job that is alone harms nobody, and its files end with it.
  const bool is_one_job = holders.size() == 1 && holders.begin()->second.is_job;
  if (holders.empty() || is_one_job) return go_on_while_busy(time_to_fill(held_, mark()));
  look_for_victims(std::move(holders));
}

void MemoryGuard::look_for_victims(Holders holders) {
  const auto search = [gauge = launcher_.memory_bound().gauge, mark = mark(), recent = recent_processes_,
                       holders = std::move(holders)](const std::stop_token&) {
    return find_victims(*gauge, mark, recent, holders);
  };
  const auto take = [this, began = Clock::now()](const Result<std::vector<Victim>>& victims) {
    const Duration soon = time_to_fill(held_, mark());
    // Processes may stay above the mark for hours, and searching must not take a core for as long. It goes on even if
    // nothing runs, since the kernel's figures may not show the newest files yet.
    if (!victims || victims.value().empty())
      return check_after(std::max<Duration>(may_have_grown_ ? soon : longest_pause, 4 * (Clock::now() - began)));
    for (const auto& [id, files] : victims.value()) owner_.lose(id, explain_eviction(launcher_.memory_bound(), files));
    check_after(soon);
  };
  search_ = workers_.start_if(true, search, take, "the memory guard");
}

}  // namespace entomb
