#include "cli/measure/track.hpp"

#include "cli/job/job_flags.hpp"
#include "cli/measure/report.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "core/text/words.hpp"

namespace entomb::cli {
namespace {

// The longest that a measurement may keep its sandbox open.
constexpr Duration sandbox_life = std::chrono::days(7);

Result<json::array> argv_for(const std::string& command, bool shell) {
  if (shell) return json::array{"sh", "-c", command};
  const auto words = split_words(command);
  if (!words)
    return make_error(ErrorCode::usage, "--no-shell: cannot split {}: it ends inside quotes, or in a backslash",
                      quote(command));
  return json::array(words->begin(), words->end());
}

// The fields of a job that this kind of request has.
Request part_of(const GivenRequest& job, RequestKind kind) {
  Request part;
  for (const RequestField& field : request_fields()) {
    if (job.has(field) && field.belongs_to(kind)) field.member.put_over(job.request, part);
  }
  return part;
}

Request command_of(const GivenRequest& job) {
  Request command = defaults_for_commands(job.request);
  command.argv = job.request.argv;
  command.standard_input = job.request.standard_input;
  command.discard = job.request.discard;
  return command;
}

}  // namespace

Result<> Track::read(const Arguments& arguments) {
  ENTOMB_LET(job_.fields, job_fields(arguments));
  ENTOMB_LET(job_.fields["argv"], argv_for(contestant_.command, !arguments.has("--no-shell")));
  ENTOMB_TRY(job_.read());
  if (!job_.request.verb.empty()) return invalid_field("verb", "needs a server, whose policy defines it");
  if (job_.has("warm.python") && !(contestant_.setup + contestant_.prepare).empty())
    return make_error(ErrorCode::usage, "--warm-python does not go with --setup or --prepare");
  return job_.check_scope(RequestKind::job);
}

Result<Track::End> Track::submit(Request request, RequestKind kind, std::function<void()> on_start) {
  ENTOMB_LET(Submission submission, Submission::make(std::move(request), "", kind));
  if (kind == RequestKind::sandbox) sandbox_ = submission.identity.id;
  if (kind == RequestKind::command) submission.sandbox = sandbox_;
  const End end = std::make_shared<std::optional<JobResult>>();
  supervisor_.submit(std::move(submission), {.on_result = [end](JobResult result) { *end = std::move(result); },
                                             .on_start = std::move(on_start)});
  return end;
}

Result<JobResult> Track::run(Request request, RequestKind kind) {
  ENTOMB_LET(const End end, submit(std::move(request), kind));
  loop_.run_until([&] { return end->has_value(); });
  JobResult& result = end->value();
  if (result.verdict >= Verdict::refused) return result.error.value_or(Error());
  return std::move(result);
}

// It has the shell, and the usual time, whatever the timed command has.
Result<> Track::run_untimed(std::string_view flag, const std::string& command) {
  if (command.empty()) return success();
  Request request = defaults_for_commands(job_.request);
  request.argv = {"sh", "-c", command};
  request.limits.wall = std::max(request.limits.wall, Limits().wall);
  request.limits.cpu.reset();
  ENTOMB_LET(const JobResult result, run(std::move(request), RequestKind::command));
  if (result.succeeded()) return success();
  return make_error(ErrorCode::usage, "{} {} failed: {}", flag, quote(command), describe_failure(result));
}

Result<> Track::open() {
  Request request = part_of(job_, RequestKind::sandbox);
  request.limits.wall = request.limits.idle = sandbox_life;
  const auto is_open = std::make_shared<bool>(false);
  ENTOMB_LET(sandboxs_end_, submit(std::move(request), RequestKind::sandbox, [is_open] { *is_open = true; }));
  loop_.run_until([&] { return *is_open || sandboxs_end_->has_value(); });
  if (!*is_open) return sandboxs_end_->value().error.value_or(Error());
  return run_untimed("--setup", contestant_.setup);
}

Result<JobResult> Track::run_once() {
  if (contestant_.setup.empty() && contestant_.prepare.empty()) return run(job_.request, RequestKind::job);
  if (sandbox_.empty()) ENTOMB_TRY(open());
  ENTOMB_TRY(run_untimed("--prepare", contestant_.prepare));
  ENTOMB_LET(JobResult result, run(command_of(job_), RequestKind::command));
  // As in a job, nothing that it has started lives on to disturb the next run.
  supervisor_.cancel(result.id);
  while (supervisor_.has_background(result.id) && !sandboxs_end_->has_value()) {
    const Pending pause = loop_.after(std::chrono::milliseconds(1), [] {});
    loop_.run_until([&] { return !pause; });
  }
  has_failed_ |= !result.succeeded();
  if (contestant_.setup.empty()) ENTOMB_TRY(close());
  return result;
}

Result<> Track::close() {
  if (sandbox_.empty()) return success();
  const std::string sandbox = std::exchange(sandbox_, {});
  std::exchange(has_failed_, false) ? supervisor_.cancel(sandbox) : supervisor_.close(sandbox);
  loop_.run_until([&] { return sandboxs_end_->has_value(); });
  if (const std::optional<Error>& error = sandboxs_end_->value().error) return *error;
  return success();
}

}  // namespace entomb::cli
