#include <cstdio>

#include "cli/commands.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/job_flags.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/measure/report.hpp"
#include "cli/option_flags.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "core/text/words.hpp"

namespace entomb::cli {
namespace {

Result<json::array> argv_for(const std::string& command, bool shell) {
  if (shell) return json::array{"sh", "-c", command};
  const auto words = split_words(command);
  if (!words)
    return make_error(ErrorCode::usage, "--no-shell: cannot split {}: it ends inside quotes, or in a backslash",
                      quote(command));
  return json::array(words->begin(), words->end());
}

Result<std::vector<TypedRequest>> jobs_to_measure(const Arguments& arguments) {
  if (arguments.last("--stdin") == "-" || arguments.has("--key"))
    return make_error(ErrorCode::usage, "runs cannot share --key or --stdin -");
  std::vector<TypedRequest> jobs;
  for (const std::string& command : arguments.operands) {
    TypedRequest& job = jobs.emplace_back();
    ENTOMB_LET(job.fields, job_fields(arguments));
    ENTOMB_LET(job.fields["argv"], argv_for(command, !arguments.has("--no-shell")));
    ENTOMB_TRY(job.read());
  }
  return jobs;
}

// A job that could not start is an error, since every run would end so.
Result<JobResult> run_once(Loop& loop, Executor& executor, const TypedRequest& job) {
  ENTOMB_LET(auto prepared, executor.prepare(job, false, {}));
  std::optional<JobResult> result;
  executor.submit(std::move(prepared), {[&](JobResult ended) { result = std::move(ended); }});
  loop.run_until([&] { return result.has_value(); });
  if (result->verdict >= Verdict::refused) return result->error.value_or(Error());
  return std::move(*result);
}

void add_run(Measured& measured, const JobResult& result) {
  measured.runs.push_back({result.verdict, exit_status(result), result.usage});
  if (result.succeeded() || !measured.first_failure.empty()) return;
  const auto said = split(result.err.kept, '\n');
  measured.first_failure = formatted("{}, status {}{}", name_of(result.verdict), exit_status(result),
                                     said.empty() ? "" : ", " + quote(said.back()));
}

// Each round starts one command later, so that no command always follows the same other.
Result<std::vector<Measured>> take_measures(const Arguments& arguments, uint64_t warmup, uint64_t runs) {
  ENTOMB_LET(const auto jobs, jobs_to_measure(arguments));
  ENTOMB_LET(const auto loop, Loop::create());
  // Nothing is built ahead, since that would compete with the run.
  ENTOMB_LET(const auto executor, make_embedded_executor(*loop, arguments, true));
  std::vector<Measured> all;
  all.reserve(jobs.size());
  for (const std::string& command : arguments.operands) all.push_back({command});
  const bool on_terminal = ::isatty(STDERR_FILENO) != 0;
  for (uint64_t round = 0; round < warmup + runs; ++round) {
    if (on_terminal)
      std::fputs((round < warmup ? "warming up\r" : formatted("\x1b[Krun {}/{}\r", round - warmup + 1, runs)).c_str(),
                 stderr);
    for (size_t turn = 0; turn < jobs.size(); ++turn) {
      const size_t index = (round + turn) % jobs.size();
      ENTOMB_LET(const JobResult result, run_once(*loop, *executor, jobs[index]));
      if (round >= warmup) add_run(all[index], result);
    }
  }
  if (on_terminal) std::fputs("\x1b[K", stderr);
  return all;
}

}  // namespace

Result<int> measure_command(const Arguments& arguments) {
  uint64_t runs = 10;
  uint64_t warmup = 1;
  ENTOMB_TRY(read_flag(arguments, "--runs", parse_count, runs));
  ENTOMB_TRY(read_flag(arguments, "--warmup", parse_count, warmup));
  if (runs == 0 || runs > 100'000 || warmup > 100'000)
    return make_error(ErrorCode::usage, "--runs must be from 1 to 100000, and --warmup at most that");
  ENTOMB_LET(const Fd json_file, open_output(arguments, "--export-json"));
  ENTOMB_LET(const Fd csv_file, open_output(arguments, "--export-csv"));
  ENTOMB_LET(const auto all, take_measures(arguments, warmup, runs));

  if (json_file) ENTOMB_TRY(write_all(json_file.get(), json_line(measures_as_json(all)), "--export-json"));
  if (csv_file) ENTOMB_TRY(write_all(csv_file.get(), measures_as_csv(all), "--export-csv"));
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(measures_as_json(all)) : measures_as_text(all)));
  bool failed = false;
  for (const Measured& measured : all) {
    failed |= !measured.first_failure.empty();
    for (const std::string& warning : warnings_about(measured))
      std::fprintf(stderr, "entomb: warning: %s\n", warning.c_str());
  }
  return failed ? 1 : 0;
}

}  // namespace entomb::cli
