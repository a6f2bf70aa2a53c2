#include "cli/doctor/trial_jobs.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

std::set<Control> all_controls_but(std::optional<Control> kept) {
  std::set<Control> controls{Control::memory, Control::pids,      Control::cpu,
                             Control::cpus,   Control::workspace, Control::files};
  if (kept) controls.erase(*kept);
  return controls;
}

}  // namespace

std::string describe_end(const JobResult& result) {
  if (result.error) return result.error->message;
  const auto said = split(result.err.kept, '\n');
  return formatted("the job ended as {}{}{}", name_of(result.verdict),
                   result.exit_code ? formatted(" {}", *result.exit_code) : "",
                   said.empty() ? "" : ", saying " + quote(said.back()));
}

JobResult TrialJobs::submit(const Request& request, RequestKind kind, const std::string& sandbox) {
  auto submission = Submission::make(request, "", kind);
  if (!submission) return refusal(request, submission.error());
  submission.value().sandbox = sandbox;
  std::optional<JobResult> result;
  supervisor_.submit(std::move(submission.value()), {[&](JobResult ended) { result = std::move(ended); }});
  loop_.run_until([&] { return result.has_value(); });
  return std::move(*result);
}

JobResult TrialJobs::run(std::string script, Request request, std::optional<Control> kept) {
  if (!script.empty()) request.argv = {"sh", "-c", std::move(script)};
  if (!request.limits.wall.is_given()) request.limits.wall = std::chrono::minutes(1);
  request.limits.grace = {};
  request.waive = all_controls_but(kept);
  return submit(request);
}

JobResult TrialJobs::run_in_open_sandbox(std::string script) {
  const Request sandbox{.waive = all_controls_but(Control::pids)};
  auto submission = Submission::make(sandbox, "", RequestKind::sandbox);
  if (!submission) return refusal(sandbox, submission.error());
  const std::string id = submission.value().identity.id;
  std::optional<JobResult> end;
  bool is_open = false;
  supervisor_.submit(std::move(submission.value()), {.on_result = [&](JobResult ended) { end = std::move(ended); },
                                                     .on_start = [&] { is_open = true; }});
  loop_.run_until([&] { return is_open || end; });
  if (end) return std::move(*end);
  Request command = defaults_for_commands(sandbox);
  command.argv = {"sh", "-c", std::move(script)};
  JobResult result = submit(command, RequestKind::command, id);
  supervisor_.cancel(id);
  loop_.run_until([&] { return end.has_value(); });
  return result;
}

void TrialJobs::judge(std::string_view name, const JobResult& result, std::string shown, std::string fix) {
  if (result.succeeded()) return findings.ok(name, std::move(shown));
  findings.missing(name, result.error ? Lack::from(*result.error) : Lack{describe_end(result), std::move(fix)});
}

}  // namespace entomb::cli
