#include "cli/job/verdict_text.hpp"

#include <csignal>

#include "core/base/format.hpp"
#include "core/job/request_fields.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

int exit_status(const JobResult& result) {
  switch (result.verdict) {
    case Verdict::exited:
      return result.error && result.exit_code == 0 ? exit_refused : result.exit_code.value_or(exit_refused);
    case Verdict::signaled:
      return 128 + result.signal.value_or(0);
    case Verdict::wall_limit:
    case Verdict::cpu_limit:
    case Verdict::memory_limit:
    case Verdict::output_limit:
    case Verdict::disk_limit:
      return exit_limit;
    case Verdict::cancelled:
      return exit_cancelled;
    case Verdict::start_failed:
      if (result.error && result.error->is(ErrorCode::not_executable)) return 126;
      if (result.error && result.error->is(ErrorCode::not_found)) return 127;
      break;
    case Verdict::refused:
    case Verdict::lost:
      break;
  }
  return exit_refused;
}

namespace {

void list_denials(const std::vector<Denial>& denials, std::vector<std::string>& lines) {
  constexpr size_t most_listed = 10;
  if (denials.empty())
    lines.emplace_back("nothing was denied: the job asked for no path, call or host that the sandbox hides");
  for (const auto& [kind, what, count, fix] : std::span(denials).first(std::min(denials.size(), most_listed)))
    lines.push_back(
        printable(formatted("denied {} {}{}: {}", kind, what, count > 1 ? formatted(" ({} times)", count) : "", fix)));
  if (denials.size() > most_listed)
    lines.push_back(formatted("denied {} more, which --json lists", denials.size() - most_listed));
}

std::optional<std::string> explain_verdict(const JobResult& result, const Limits& limits, bool limits_are_known) {
  const std::string_view verdict = name_of(result.verdict);
  const auto over = [&](std::string_view flag, const std::string& limit) {
    // A server's policy may have set another limit than the one that is known here.
    return formatted("{}: the job went past {}", verdict,
                     limits_are_known ? formatted("{} {}", flag, limit) : formatted("its {} limit", flag));
  };
  switch (result.verdict) {
    case Verdict::exited:
      break;
    case Verdict::signaled:
      if (result.signal == SIGPIPE) break;  // As in a shell: the reader left on purpose.
      return formatted("{}: the command was ended by {}", verdict, signal_name(result.signal.value_or(0)));
    case Verdict::wall_limit:
      if (result.hit("idle")) return formatted("{}: no command ran in the sandbox for its --idle time", verdict);
      return over("--wall", to_string(limits.wall));
    case Verdict::cpu_limit:
      return over("--cpu", to_string(limits.cpu.value_or(Duration())));
    case Verdict::memory_limit:
      return over("--memory", to_string(limits.memory)) + ", which counts its files too";
    case Verdict::output_limit:
      if (result.hit("artifacts")) return over("--artifacts", to_string(limits.artifacts));
      return over("--output", to_string(limits.kept_output()));
    case Verdict::disk_limit:
      return result.hit("files") ? over("--files", std::to_string(limits.files))
                                 : over("--disk", to_string(limits.disk));
    case Verdict::cancelled:
      return std::string(verdict);
    case Verdict::refused:
    case Verdict::start_failed:
    case Verdict::lost:
      return formatted("{}: {}", verdict, result.error.value_or(Error()).message);
  }
  for (const std::string& limit : result.limits_hit) {
    // A cut in the output is noted where it falls. What no flag sets, such as "reclaim", has a warning of its own.
    if (limit == "output" || result.succeeded()) continue;
    for (const RequestField& field : request_fields()) {
      if (field.path == "limits." + limit) return formatted("the job reached its {} limit", field.flag.name);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> explain(const JobResult& result, const Limits& limits, bool limits_are_known) {
  constexpr size_t most_listed = 10;
  std::vector<std::string> lines;
  lines.reserve(result.warnings.size());
  if (result.from_records) {
    lines.push_back(
        formatted("this result is from the records: the key {} names an earlier job, which was not run again",
                  quote(result.key)));
  }
  for (const std::string& warning : result.warnings) lines.push_back("warning: " + warning);
  for (const Skipped& file : std::span(result.skipped).first(std::min(result.skipped.size(), most_listed))) {
    lines.push_back(formatted("not collected: {} ({})", quote(file.path), file.reason));
  }
  if (result.skipped.size() > most_listed)
    lines.push_back(formatted("not collected: {} more", result.skipped.size() - most_listed));
  size_t unreached = 0;
  for (const NetworkUse& use : result.network) {
    if (!use.reason.empty() && !use.fetch && (use.allowed || !result.denied) && ++unreached <= most_listed)
      lines.push_back(formatted("{} {}: {}", use.allowed ? "failed to reach" : "denied", use.target, use.reason));
  }
  if (unreached > most_listed) lines.push_back(formatted("did not reach {} more", unreached - most_listed));
  if (result.denied) list_denials(*result.denied, lines);
  for (const auto& [name, reason] : result.missed_speedups.value_or(std::vector<MissedSpeedup>()))
    lines.push_back(printable(formatted("missed the speed-up {}: {}", name, reason)));
  if (auto verdict = explain_verdict(result, limits, limits_are_known)) lines.push_back(std::move(*verdict));
  if (result.error && result.verdict < Verdict::refused) lines.push_back(result.error->message);
  if (result.partner) {
    for (const std::string& line : explain(*result.partner, {}, false)) lines.push_back("partner: " + line);
    lines.push_back(formatted("the partner ended {}: {}", result.ended_first == "partner" ? "first" : "second",
                              ending_of(*result.partner)));
  }
  return lines;
}

}  // namespace entomb::cli
