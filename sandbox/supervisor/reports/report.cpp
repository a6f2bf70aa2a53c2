#include "sandbox/supervisor/reports/report.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "sandbox/supervisor/reports/explain.hpp"
#include "sandbox/warm/template_job.hpp"

namespace entomb {
namespace {

// A job has no swap, so all that the kernel can take from it at its limit is cached files. One that reached the limit
// and read from the disk has therefore paid for reclaim.
void note_reclaim(const wire::Report& last, Size limit, JobResult& result) {
  constexpr uint64_t slack = mebibytes(2).bytes;  // The kernel charges in steps.
  if (last.out_of_memory || last.disk_reads == 0 || last.peak_memory + slack < limit.bytes) return;
  result.limits_hit.emplace_back("reclaim");
  result.warnings.push_back(formatted(
      "the {} that it read from the disk filled its memory, which slowed it; preload those files, or raise the limit",
      to_string(Size{last.disk_reads * 512})));
}

}  // namespace

std::optional<wire::Report> read_report(std::string_view bytes) {
  using wire::Report;
  if (bytes.size() != sizeof(Report)) return std::nullopt;
  constexpr size_t flag_count = 10;
  static_assert(offsetof(Report, files_full) - offsetof(Report, unprompted) == flag_count - 1,
                "the bools lie together");
  const auto flags = bytes.substr(offsetof(Report, unprompted), flag_count);
  if (flags.find_first_not_of({"\0\1", 2}) != std::string_view::npos) return std::nullopt;
  Report report;
  std::memcpy(static_cast<void*>(&report), bytes.data(), sizeof report);
  // Small enough that adding a limit to one cannot overflow.
  const auto is_time = [](int64_t nanoseconds) { return nanoseconds >= 0 && nanoseconds < INT64_MAX / 2; };
  if (report.kind > Report::Kind::clue || report.clue.kind > wire::Clue::Kind::lookup ||
      report.unfinished.cause > wire::Unfinished::Cause::unknown || report.unfinished.tree > wire::Unfinished::image ||
      report.cold_start > wire::ColdStart::shadowed || report.failure.step > wire::Step::exec ||
      report.failure.error < 0 ||
      !std::ranges::all_of(
          std::array{report.started_ns, report.wall_ns, report.user_ns, report.system_ns, report.use.cpu_ns},
          is_time)) {
    return std::nullopt;
  }
  return report;
}

std::optional<wire::Report> receive_report(int socket, PassedFds& fds) {
  std::array<char, sizeof(wire::Report) + 1> bytes;
  ssize_t size = receive_message(socket, bytes.data(), bytes.size(), fds, MSG_DONTWAIT);
  // The sender has gone, and left a message of ours unread. Its own follow.
  if (size < 0 && errno == ECONNRESET) size = receive_message(socket, bytes.data(), bytes.size(), fds, MSG_DONTWAIT);
  if (size < 0) return std::nullopt;
  errno = EPROTO;
  return read_report({bytes.data(), static_cast<size_t>(size)});
}

CommandLifecycle::Ended account_for(const wire::Report& last, const CommandSpec& command, const MemoryBound& bound,
                                    JobResult& result) {
  result.limits_hit.clear();  // An earlier runner's report may have been accounted for.
  result.usage.wall = Duration(last.wall_ns);
  result.usage.user = Duration(last.user_ns);
  result.usage.system = Duration(last.system_ns);
  result.usage.peak_memory = Size{last.peak_memory};
  result.usage.max_rss = Size{last.max_rss};
  for (const auto& [hit, name] : {std::pair{last.over_cpu, "cpu"},
                                  {last.out_of_memory, "memory"},
                                  {last.pids_hit, "pids"},
                                  {last.workspace_full, "workspace"},
                                  {last.files_full, "files"}}) {
    if (hit) result.limits_hit.emplace_back(name);
  }
  if (last.out_of_memory && last.command != wire::main_command &&
      last.peak_memory < command.request->limits.memory.bytes / 10 * 9) {
    result.warnings.push_back(
        formatted("the sandbox as a whole ran out of memory, of which this command held at most {}; its files and "
                  "other commands hold the rest",
                  to_string(Size{last.peak_memory})));
  }
  note_reclaim(last, command.request->limits.memory, result);
  if (last.cold_start != wire::ColdStart::none)
    result.warnings.push_back(cold_start_warning(describe(last.cold_start)));
  // A runner that was killed among its inputs has no verdict of its own.
  const bool ended_for_memory = last.out_of_memory && (!command.outlives_oom_kill() || last.started_ns == 0);
  CommandLifecycle::Ended ended{WIFSIGNALED(last.status), last.unprompted, ended_for_memory, last.over_cpu,
                                last.over_wall};
  ended.may_retry = last.command != wire::main_command && !last.took_spec && last.failure.step == wire::Step::none;
  if (ended.may_retry) {
    ended.failure = {
        Verdict::start_failed,
        make_error(ErrorCode::system, "a process in the sandbox keeps killing new ones before they start")};
  }
  if (last.failure.step != wire::Step::none) ended.failure = explain_start(last, command);
  if (last.starved) ended.failure = {Verdict::lost, explain_starvation(bound)};
  return ended;
}

}  // namespace entomb
