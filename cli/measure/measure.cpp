#include <cstdio>

#include "cli/commands.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/measure/plot.hpp"
#include "cli/measure/track.hpp"
#include "cli/option_flags.hpp"
#include "cli/table.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb::cli {
namespace {

using Format = std::string (*)(const std::vector<Measured>&);

std::string measures_as_json_line(const std::vector<Measured>& all) { return json_line(measures_as_json(all)); }

constexpr std::pair<const char*, Format> exports[] = {{"--export-json", measures_as_json_line},
                                                      {"--export-csv", measures_as_csv},
                                                      {"--export-markdown", measures_as_markdown},
                                                      {"--export-svg", measures_as_svg}};

// A run that a limit has ended says nothing of the command's own time.
void add_run(Measured& measured, const JobResult& result, bool ignores_failure) {
  const bool ended_by_itself = result.verdict == Verdict::exited || result.verdict == Verdict::signaled;
  const bool counts = result.succeeded() || (ignores_failure && ended_by_itself);
  measured.runs.push_back({result.verdict, exit_status(result), result.usage, counts});
  measured.warnings.insert(result.warnings.begin(), result.warnings.end());
  if (!counts && measured.first_failure.empty()) measured.first_failure = describe_failure(result);
}

// Each round starts one command later, so that no command always follows the same other.
Result<std::vector<Measured>> take_measures(const Arguments& arguments, uint64_t warmup, uint64_t runs) {
  if (arguments.last("--stdin") == "-" || arguments.has("--key"))
    return make_error(ErrorCode::usage, "runs cannot share --key or --stdin -");
  ENTOMB_LET(const auto contestants, read_contestants(arguments));
  ENTOMB_LET(SupervisorOptions options, supervisor_options(arguments));
  options.build_ahead = false;  // That would compete with the run.
  ENTOMB_LET(const auto loop, Loop::create());
  ENTOMB_LET(const auto supervisor, Supervisor::create(*loop, options));
  std::deque<Track> tracks;
  std::vector<Measured> all;
  for (const Contestant& contestant : contestants) {
    ENTOMB_TRY(tracks.emplace_back(*loop, *supervisor, contestant).read(arguments));
    all.push_back({contestant});
  }
  const bool on_terminal = ::isatty(STDERR_FILENO) != 0;
  for (uint64_t round = 0; round < warmup + runs; ++round) {
    if (on_terminal)
      std::fputs((round < warmup ? "warming up\r" : formatted("\x1b[Krun {}/{}\r", round - warmup + 1, runs)).c_str(),
                 stderr);
    for (size_t turn = 0; turn < tracks.size(); ++turn) {
      const size_t index = (round + turn) % tracks.size();
      ENTOMB_LET(const JobResult result, tracks[index].run_once());
      if (round >= warmup) add_run(all[index], result, arguments.has("--ignore-failure"));
    }
  }
  if (on_terminal) std::fputs("\x1b[K", stderr);
  for (Track& track : tracks) ENTOMB_TRY(track.close());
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
  // Opened first, so that no measurement is taken only to be lost.
  std::array<Fd, std::size(exports)> files;
  for (size_t i = 0; i < files.size(); ++i) {
    ENTOMB_LET(files[i], open_output(arguments, exports[i].first));
  }
  ENTOMB_LET(const auto all, take_measures(arguments, warmup, runs));

  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i]) ENTOMB_TRY(write_all(files[i].get(), exports[i].second(all), exports[i].first));
  }
  ENTOMB_TRY(print(arguments.has("--json") ? measures_as_json_line(all) : measures_as_text(all)));
  bool failed = false;
  for (const Measured& measured : all) {
    failed |= !measured.first_failure.empty();
    for (const std::string& warning : warnings_about(measured))
      std::fprintf(stderr, "entomb: warning: %s\n", warning.c_str());
  }
  return failed ? 1 : 0;
}

}  // namespace entomb::cli
