#include "cli/verdict_text.hpp"

#include <csignal>

#include "core/base/format.hpp"

namespace entomb::cli {

int exit_status(const JobResult& result) {
  switch (result.verdict) {
    case Verdict::exited:
      return result.exit_code.value_or(exit_refused);
    case Verdict::signaled:
      return 128 + result.signal.value_or(0);
    case Verdict::wall_limit:
    case Verdict::cpu_limit:
    case Verdict::memory_limit:
    case Verdict::output_limit:
      return exit_limit;
    case Verdict::cancelled:
      return exit_cancelled;
    case Verdict::start_failed:
      if (result.error && result.error->code == "not_executable") return 126;
      if (result.error && result.error->code == "not_found") return 127;
      break;
    case Verdict::refused:
    case Verdict::lost:
      break;
  }
  return exit_refused;
}

std::optional<std::string> explain(const JobResult& result, const Limits& limits) {
  const std::string_view verdict = name_of(result.verdict);
  const auto over = [&](std::string_view flag, const std::string& limit) {
    return formatted("{}: the job went past {} {}", verdict, flag, limit);
  };
  switch (result.verdict) {
    case Verdict::exited:
      break;
    case Verdict::signaled:
      if (result.signal == SIGPIPE) break;  // As in a shell: the reader left on purpose.
      return formatted("{}: the command was ended by {}", verdict, signal_name(result.signal.value_or(0)));
    case Verdict::wall_limit:
      return over("--wall", to_string(limits.wall));
    case Verdict::cpu_limit:
      return over("--cpu", to_string(limits.cpu.value_or(Duration())));
    case Verdict::memory_limit:
      return over("--memory", to_string(limits.memory)) + ", which counts its files too";
    case Verdict::output_limit:
      return over("--output", to_string(limits.kept_output()));
    case Verdict::cancelled:
      return std::string(verdict);
    case Verdict::refused:
    case Verdict::start_failed:
    case Verdict::lost:
      return formatted("{}: {}", verdict, result.error.value_or(Error()).message);
  }
  for (const std::string& limit : result.limits_hit) {
    if (limit != "output" && !result.succeeded()) return formatted("the job reached its --{} limit", limit);
  }
  return std::nullopt;
}

}  // namespace entomb::cli
