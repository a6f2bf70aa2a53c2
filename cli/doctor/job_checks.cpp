#include "cli/doctor/job_checks.hpp"

#include <sys/resource.h>

#include <filesystem>

#include "cli/doctor/feature_checks.hpp"
#include "cli/doctor/remedies.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/locked_folder.hpp"
#include "core/text/text.hpp"
#include "ring/supervisor/supervisor.hpp"
#include "sandbox/supervisor/probes/surroundings.hpp"

// The jobs need only sh and ls. Each is harmless even if its limit does not hold.
namespace entomb::cli {
namespace {

using namespace std::chrono_literals;

struct LimitTrial {
  Control control;
  Limits limits;
  const char* script;  // Prints "passed" if it gets past the limit.
  const char* shown;
};

const LimitTrial limit_trials[] = {
    {Control::memory,
     {.memory = mebibytes(4)},
     "x=0123456789abcdef; for _ in 1 2 3 4 5 6 7 8 9 10; do x=$x$x$x$x; done; echo passed",
     "a job that wanted 16MiB was stopped at 4MiB"},
    // Where sh is bash, it retries a fork for 15 seconds. Its first complaint passes the output limit.
    {Control::pids,
     {.pids = 4, .output = Size{16}, .on_output_limit = OnOutputLimit::kill},
     "f() { if [ $1 = 8 ]; then echo passed; else (f $(($1 + 1))); fi; :; }; f 1",
     "a job that wanted 8 processes was stopped at 4"},
    {Control::cpu, {.cpu = 50ms}, "while :; do :; done", "a busy job was stopped at 50ms"},
    {Control::workspace,
     {.workspace = kibibytes(64)},
     "printf %262144s x >file && echo passed",
     "a job that wanted 256KiB was stopped at 64KiB"},
    {Control::files,
     {.files = 4},
     "for name in 1 2 3 4 5 6 7 8; do true >$name || exit; done; echo passed",
     "a job that wanted 8 files was stopped at 4"},
};

class JobChecks {
 public:
  explicit JobChecks(TrialJobs& jobs) : findings_(jobs.findings), jobs_(jobs) {}

  Result<> check_all() {
    const JobResult view =
        jobs_.run("ls -l /proc/self/ns/ && while read -r line; do echo \"$line\"; done </proc/self/status");
    if (view.exit_code == 127 || (view.error && view.error->is(ErrorCode::not_found))) {
      return make_error(ErrorCode::system, "the doctor's jobs cannot find sh and ls")
          .with_fix("install them under /usr, the only programs that jobs see");
    }
    if (view.error) return *view.error;
    if (!view.succeeded()) return make_error(ErrorCode::system, "{}", describe_end(view));
    check_isolation(view.out.kept);
    for (const LimitTrial& trial : limit_trials) check_limit(trial);
    check_cpus();
    check_features(jobs_);
    // Where a limit is missing, this job is refused for that.
    if (auto lacking = findings_.lacking({"memory", "pids", "workspace", "files"}); !lacking.empty()) {
      findings_.untested("default_job", std::move(lacking));
    } else {
      jobs_.judge("default_job", jobs_.submit({.argv = {"sh", "-c", ":"}}), "ran, with nothing waived", "");
    }
    return success();
  }

 private:
  void confirm(std::string_view name, bool seen, const std::string& shown) {
    if (!seen) findings_.missing(name, {"a job ran, but it is not so that " + shown, "use a mainline Linux kernel"});
    findings_.ok(name, shown);
  }

  // `view` has the job's namespaces, and its shell's status.
  void check_isolation(const std::string& view) {
    findings_.ok("system_calls", "they built a sandbox");
    for (const NamespaceKind& kind : namespace_kinds) {
      std::error_code error;
      const std::string own = std::filesystem::read_symlink(formatted("/proc/self/ns/{}", kind.file), error);
      const bool listed = view.find(formatted(" {}:[", kind.file)) != std::string::npos;
      confirm(kind.check, listed && view.find(own) == std::string::npos, "the job had its own");
    }
    using surroundings::status_field;
    confirm("proc", status_field(view, "PPid") == "1" && status_field(view, "Pid") == "2", "the job had its own");
    const auto filters = [](const std::string& field) { return std::strtol(field.c_str(), nullptr, 10); };
    const long added =
        filters(status_field(view, "Seccomp_filters")) - filters(surroundings::own_status("Seccomp_filters"));
    confirm("seccomp", added == 2 && status_field(view, "NoNewPrivs") == "1", "the job ran under both filters");
  }

  void check_limit(const LimitTrial& trial) {
    const std::string_view name = name_of(trial.control);
    if (!findings_.is_open(name)) return;
    const JobResult result = jobs_.run(trial.script, {.limits = trial.limits}, trial.control);
    if (result.error) findings_.missing(name, Lack::from(*result.error));
    confirm(name, result.hit(name) && result.out.kept.empty(), trial.shown);
  }

  void check_cpus() {
    if (!findings_.is_open("cpus")) return;
    const Limits limits{.wall = Duration(150ms), .cpus = Cpus{100}};
    const JobResult result = jobs_.run("while :; do :; done", {.limits = limits}, Control::cpus);
    if (result.error) findings_.missing("cpus", Lack::from(*result.error));
    confirm("cpus", result.usage.user + result.usage.system < result.usage.wall / 2,
            "a busy job was held to its share");
  }

  Findings& findings_;
  TrialJobs& jobs_;
};

// Even a container with a read-only root can write to this, and storing there flushes no disk.
constexpr const char* trial_state_parent = "/dev/shm";

Result<TemporaryFolder> make_trial_state() {
  constexpr std::string_view prefix = "entomb.doctor.";
  ENTOMB_LET(Fd parent, open_at(AT_FDCWD, trial_state_parent, O_RDONLY | O_DIRECTORY));
  ENTOMB_TRY(sweep_unlocked(parent.get(), prefix,
                            [&](int, const std::string& name) { (void)remove_folder(parent.get(), name); }));
  return TemporaryFolder::make(std::move(parent), prefix);
}

}  // namespace

Result<> check_with_jobs(Findings& findings, Loop& loop) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  SupervisorOptions options{.build_ahead = false};
  const Result<TemporaryFolder> state = make_trial_state();
  if (state) {
    options.store.state = formatted("{}/{}", trial_state_parent, state.value().name());
  } else {
    findings.untested("store", {formatted("a writable {}", trial_state_parent)});
  }
  const auto supervisor = Supervisor::create(loop, options);
  if (!supervisor) {
    if (supervisor.error().system_error == EMFILE) {
      findings.missing("file_descriptors",
                       {formatted("the hard limit is {}", files.rlim_max),
                        "raise it to 1024 or more: ulimit -Hn, nofile in /etc/security/limits.conf, LimitNOFILE= in a "
                        "systemd unit, or Docker's --ulimit nofile="});
    }
    return supervisor.error();
  }
  findings.ok("file_descriptors", formatted("up to {}", files.rlim_cur));
  TrialJobs jobs(findings, loop, *supervisor.value());
  return JobChecks(jobs).check_all();
}

}  // namespace entomb::cli
