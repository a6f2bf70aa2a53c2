#include "cli/doctor/feature_checks.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/probes/surroundings.hpp"
#include "sandbox/wire/wire.hpp"

namespace entomb::cli {
namespace {

// A folder that the host has anyway, so that there is none to remove.
const char* folder_to_overlay() {
  constexpr std::array folders{"/usr/share", "/usr/lib", "/usr/sbin", "/usr/bin"};
  return *std::find_if(folders.begin(), folders.end() - 1, [](const char* path) {
    return ::access(path, R_OK | X_OK) == 0 && surroundings::mounts_beneath(path).empty();
  });
}

void check_overlay(TrialJobs& jobs) {
  const char* const folder = folder_to_overlay();
  JobResult result = jobs.run("echo written >overlay/entomb-doctor", {.overlays = {{folder, "overlay"}}});
  if (result.error && result.error->system_error == ENODEV) {
    jobs.findings.missing("overlay", {"the kernel has no overlayfs loaded", "as root: modprobe overlay"});
  }
  jobs.judge("overlay", result, formatted("a job wrote to an overlay of {}", folder), "use --input");
}

// The job only looks at the socket, so nothing is sent.
void check_proxy(TrialJobs& jobs) {
  const std::string script = formatted(
      "while read -r _ address _ state _; do [ ${{address#*:}}$state != {:04X}0A ] || exit 0; done </proc/net/tcp; "
      "echo no socket listens >&2; exit 1",
      wire::proxy_port);
  jobs.judge("proxy", jobs.run(script, {.limits = {.connections = 1}, .network = {{"doctor.invalid:1"}}}),
             "its socket listened on the job's loopback", "use a kernel with CONFIG_INET");
}

void check_git(TrialJobs& jobs) {
  const JobResult result = jobs.run("bash -c 'git --version'");
  const auto words = split(trim(result.out.kept), ' ');
  const std::string version = words.size() > 2 ? words[2].substr(0, 20) : "";
  const std::string fix = "install bash, and git 2.31 or newer, under /usr";
  // 2.31 brought GIT_CONFIG_COUNT, which carries the credential helper.
  if (result.succeeded() && ::strverscmp(version.c_str(), "2.31") < 0)
    jobs.findings.missing("git", {"git " + version, fix});
  jobs.judge("git", result, formatted("git {} ran in a job", version), fix);
}

// A check that builds on another waits for that one.
bool can_be_tried(Findings& findings, std::string_view name, const std::string& needed) {
  auto lacking = findings.lacking({needed});
  if (lacking.empty()) return true;
  findings.untested(name, std::move(lacking));
  return false;
}

// Only a member of a group is refused without it.
void check_interception(TrialJobs& jobs) {
  if (!can_be_tried(jobs.findings, "interception", "proxy")) return;
  const Request request{.limits = {.connections = 1}, .network = {.group = "doctor"}};
  const JobResult result = jobs.run(":", request);
  if (result.error) jobs.findings.missing("interception", Lack::from(*result.error));
  jobs.judge("interception", result, "a job's network namespace took the nftables rules",
             "use programs that heed $https_proxy");
}

// Any folder will do as an image, with the host's programs mounted into it.
void check_image(TrialJobs& jobs) {
  if (!can_be_tried(jobs.findings, "image", "overlay")) return;
  Request request{.image = folder_to_overlay(), .user = "root"};
  for (const char* path : {"/usr", "/lib", "/lib64"}) {
    if (::access(path, F_OK) == 0) request.mounts.push_back({path});
  }
  jobs.judge("image", jobs.run("echo written >/entomb-doctor", request), "a job was root on an image, and wrote to it",
             "leave out --user root, or use the host's /usr");
}

void check_users(TrialJobs& jobs) {
  const Result<IdRange>& range = IdRange::of_this_user();
  if (!range) return jobs.findings.missing("users", Lack::from(range.error()));
  const JobResult result = jobs.run(": >file && chown 65535:65535 file", {.user = "root"});
  jobs.judge(
      "users", result,
      formatted("root gave a file to another user; the host's ids for them begin at {}", range.value().first_uid),
      "use the seccomp.json of this release");
}

// A pull and a save store their files in the same way as a cache.
void check_store(TrialJobs& jobs) {
  if (!can_be_tried(jobs.findings, "store", "overlay")) return;
  const std::string fix = "use the seccomp.json of this release";
  const JobResult result = jobs.run("echo kept >cache/file", {.caches = {{"doctor", "cache"}}});
  if (result.succeeded() && !result.warnings.empty()) jobs.findings.missing("store", {result.warnings.front(), fix});
  jobs.judge("store", result, "a job's cache was stored", fix);
}

void check_skopeo(TrialJobs& jobs) {
  if (!can_be_tried(jobs.findings, "pull", "store")) return;
  jobs.judge("pull", jobs.run("command -v skopeo || { echo no skopeo >&2; exit 1; }"), "a job found skopeo",
             "install skopeo under /usr");
}

void check_warm(TrialJobs& jobs) {
  const JobResult result = jobs.run("", {.argv = {"python3", "-c", ""}, .warm = {{"json"}}});
  if (result.error || !result.warnings.empty()) {
    jobs.findings.missing("warm", {result.error ? result.error->cause() : result.warnings.front(),
                                   "it takes CPython 3.9 or newer with ctypes, on x86-64; otherwise jobs start cold"});
  }
  jobs.judge("warm", result, "python3 started from a template", "mend the python3 under /usr");
}

}  // namespace

void check_features(TrialJobs& jobs) {
  check_overlay(jobs);
  check_proxy(jobs);
  check_interception(jobs);
  check_git(jobs);
  if (can_be_tried(jobs.findings, "open_sandbox", "pids"))
    jobs.judge("open_sandbox", jobs.run_in_open_sandbox(":"), "a command ran in one", "run single jobs");
  jobs.judge("terminal", jobs.run("[ -t 0 ]", {.terminal = TerminalSize()}), "a job had one",
             "use a kernel with CONFIG_UNIX98_PTYS");
  jobs.judge("explain", jobs.run("ls /", {.explain = true}), "init watched a job's calls",
             "use a seccomp profile that allows user notification");
  check_image(jobs);
  check_users(jobs);
  check_store(jobs);
  check_skopeo(jobs);
  check_warm(jobs);
}

}  // namespace entomb::cli
