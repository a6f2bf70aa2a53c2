#include "ring/supervisor/partner/partnership.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

namespace entomb {
namespace {

// The pipe must be open to any user of the jobs, or they could not open /dev/stdout.
Result<> make_pipe_for(const JobIdentity& owner, Fd& writer, Fd& reader) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) < 0) return os_error("cannot make a pipe to the partner");
  reader.reset(ends[0]);
  writer.reset(ends[1]);
  if (::fchown(ends[0], owner.uid, owner.gid) < 0 || ::fchmod(ends[0], 0666) < 0)
    return os_error("cannot give the partners their pipe");
  return success();
}

std::shared_ptr<const Request> partner_of(const Request& job) {
  if (job.partner->principal == job.principal) return job.partner;
  const auto partner = std::make_shared<Request>(*job.partner);
  partner->principal = job.principal;
  return partner;
}

bool failed_for_its_partner(const JobResult& job) { return job.error && job.error->is(ErrorCode::partner_failed); }

// That is found only once both sides are ready.
bool failed_at_exec(const JobResult& job) {
  return job.error && (job.error->is(ErrorCode::not_found) || job.error->is(ErrorCode::not_executable));
}

// A cancel reaches the two sandboxes one after the other. The job can see its partner go, and end of that, before the
// cancel has reached it.
void put_down_to_cancel(JobResult& job) {
  const bool ended_by_itself = job.verdict == Verdict::exited || job.verdict == Verdict::signaled;
  if (failed_for_its_partner(job)) {
    job.error.reset();
  } else if (!ended_by_itself || job.ended_first == "job") {
    return;
  }
  job.verdict = Verdict::cancelled;
  job.exit_code.reset();
  job.signal.reset();
}

// A job may well exit 0 after reading an end of file. That must not pass for a success if its partner never ran.
void tell_of_partners_error(JobResult& job) {
  const JobResult& partner = *job.partner;
  if (!partner.error || failed_for_its_partner(partner) || job.verdict == Verdict::cancelled) return;
  // A job that waited for its partner in vain knows only that, and not the cause.
  if (job.error && !failed_for_its_partner(job)) return;
  job.error = as_partners(partner.error.value()).with_code(ErrorCode::partner_failed);
}

}  // namespace

// Without a transcript the bytes do not pass through the supervisor.
Result<> Partnership::connect(Fd& writer, Fd& reader, Transcript::Speaker speaker) {
  const JobIdentity& owner = services_.launcher.identity();
  if (!transcript_) return make_pipe_for(owner, writer, reader);
  Fd from;
  Fd to;
  ENTOMB_TRY(make_pipe_for(owner, writer, from));
  ENTOMB_TRY(make_pipe_for(owner, to, reader));
  relays_.emplace_back(services_.loop, std::move(from), std::move(to),
                       [this, speaker](std::string_view bytes) { transcript_.value().add(speaker, bytes); });
  return success();
}

Result<> Partnership::start() {
  const Request& request = job_.request();
  if (job_.plan().out == Plan::Stdout::transcribed_partner) transcript_.emplace(request.limits.kept_output());
  std::array<int, 2> gate{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate.data()) < 0)
    return os_error("cannot join the partners");
  PartnerEnds ours{.gate = Fd(gate[0])};
  PartnerEnds theirs{.gate = Fd(gate[1])};
  ENTOMB_TRY(connect(ours.out, theirs.in, Transcript::Speaker::job));
  ENTOMB_TRY(connect(theirs.out, ours.in, Transcript::Speaker::partner));
  job_.join(std::make_shared<const PartnerEnds>(std::move(ours)));

  Submission partner{.request = partner_of(request), .role = Plan::Role::partner, .permit = job_.permit()};
  partner.identity = result_for(*partner.request);
  partner.permit.access = partner.permit.partner_access.value_or(partner.permit.access);
  partner.partner_ends = std::make_shared<const PartnerEnds>(std::move(theirs));
  partner_id_ = partner.identity.id;

  JobHooks hooks{.on_target = job_.hooks().on_target, .on_progress = job_.hooks().on_progress};
  hooks.may_store = job_.hooks().may_store;
  hooks.on_death = [this](Clock::time_point time) { partner_ended_at_ = time; };
  hooks.on_files = [this](std::shared_ptr<const SandboxFiles> files) { files_ = std::move(files); };
  hooks.on_result = [this](JobResult result) {
    result_ = std::make_shared<JobResult>(std::move(result));
    done_ ? conclude() : note_partner_gone();
  };
  services_.helpers.start_unqueued(std::move(partner), std::move(hooks));
  return success();
}

void Partnership::note_partner_gone() {
  if (!job_.request().ends_with_partner) return;
  end_of_grace_ = services_.loop.at(partner_ended_at_ + job_.request().limits.grace, [this] {
    was_stopped_for_partner_ = true;
    job_.stop(Verdict::cancelled);
  });
}

void Partnership::cancel() {
  was_cancelled_ = true;
  if (!partner_id_.empty()) services_.helpers.cancel(partner_id_);
}

void Partnership::await(std::function<void()> done) {
  end_of_grace_.reset();
  if (partner_id_.empty()) return done();
  done_ = std::move(done);
  if (result_) return conclude();
  // Its set-up could take minutes, only to find that the job is not there. But one that has failed must be left to
  // say why, and one that runs already reads an end of file.
  if (!job_.has_started() && !failed_for_its_partner(job_.result()) && !failed_at_exec(job_.result()))
    services_.helpers.cancel(partner_id_);
}

void Partnership::conclude() {
  JobResult& result = job_.result();
  result.partner = result_;
  result.ended_first = job_.ended_at() <= partner_ended_at_ ? "job" : "partner";
  if (was_cancelled_ && result_->verdict == Verdict::cancelled) put_down_to_cancel(result);
  if (was_stopped_for_partner_ && !was_cancelled_ && result.verdict == Verdict::cancelled)
    result.warnings.emplace_back("it was cancelled because its partner had ended");
  tell_of_partners_error(result);
  for (Relay& relay : relays_) relay.finish();
  if (transcript_) result.out = std::move(*transcript_).finish();
  std::exchange(done_, {})();
}

}  // namespace entomb
