#include "ring/server/job_book.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/store/records_schema.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

std::string result_if_lost(JobResult lost) {
  lost.verdict = Verdict::lost;
  lost.error = make_error(ErrorCode::supervisor_lost, "{}; it is not run again, except by batch --retry lost",
                          Records::why_lost);
  return json_text(to_json(lost));
}

JobRecord record_of(const Submission& submission, const Caller& caller) {
  const Request& request = *submission.request;
  const JobResult& identity = submission.identity;
  constexpr size_t longest_command = 200;
  const std::string command = join(std::span(request.argv).first(std::min(request.argv.size(), longest_command)), " ");
  return {.id = identity.id,
          .principal = identity.principal,
          .key = identity.key,
          .request_digest = identity.request_digest,
          .verb = request.verb,
          .repo = request.repo ? request.repo->url : "",
          .command = submission.kind == RequestKind::sandbox ? "(open sandbox)"
                                                             : printable(command.substr(0, longest_command)),
          .labels = labels_that_fit(identity.labels),
          .caller = caller,
          .submitted_ns = wall_time_ns(),
          .retry = submission.retry};
}

// About what it takes in memory.
uint64_t size_of(const JobResult& result) {
  uint64_t bytes = result.out.kept.size() + result.err.kept.size();
  for (const Artifact& artifact : result.artifacts) bytes += sizeof artifact + artifact.path.size();
  for (const Skipped& file : result.skipped) bytes += sizeof file + file.path.size();
  return bytes + (result.partner ? size_of(*result.partner) : 0);
}

// A hook that calls `first`, if there is one, and then `second`.
template <class... Args, class Second>
std::function<void(Args...)> after(std::function<void(Args...)> first, Second second) {
  if (!first) return second;
  return [first = std::move(first), second](Args... args) {
    first(args...);
    second(std::move(args)...);
  };
}

}  // namespace

JobBook::JobBook(Loop& loop, Supervisor& supervisor, Listener listener)
    : loop_(loop),
      supervisor_(supervisor),
      listener_(std::move(listener)),
      holds_([&supervisor](const std::string& principal, bool held) { supervisor.hold_back(principal, held); }) {
  supervisor.count_helpers_with([this](const JobResult& helper) { metrics_.add_helper(helper); });
}

Result<std::unique_ptr<JobBook>> JobBook::open(Loop& loop, Supervisor& supervisor, StateLock& lock,
                                               const StoreOptions& options, Listener listener) {
  ENTOMB_TRY(lock.acquire());
  ENTOMB_LET(Records records, Records::open(options.state));
  std::unique_ptr<JobBook> book(new JobBook(loop, supervisor, std::move(listener)));
  std::vector<AuditEvent> lost;
  ENTOMB_TRY(records.transaction([&]() -> Result<> {
    ENTOMB_LET(book->secret_, records.digest_secret());
    ENTOMB_LET(lost, records.recover());
    return success();
  }));
  ENTOMB_LET(auto charged, records.charged_events());
  for (const AuditEvent& event : lost) book->listener_(event);
  const auto is_owed = [&holds = book->holds_](const std::string& id) { return holds.is_owed(id); };
  ENTOMB_LET(book->ledger_, make_durable_ledger(loop, supervisor, std::move(records), options, is_owed));
  book->trail_.emplace(loop, *book->ledger_, book->listener_, std::move(charged));
  return book;
}

std::unique_ptr<JobBook> JobBook::in_memory(Loop& loop, Supervisor& supervisor, Listener listener) {
  std::unique_ptr<JobBook> book(new JobBook(loop, supervisor, std::move(listener)));
  book->secret_ = random_hex(32);
  book->ledger_ = make_memory_ledger();
  book->trail_.emplace(loop, *book->ledger_, book->listener_);
  return book;
}

void JobBook::submit(Submission submission, const Caller& caller, JobHooks hooks, Found done) {
  const JobRecord job = record_of(submission, caller);
  if (submission.kind == RequestKind::command)
    trail_->note({"exec", caller, job.principal, submission.sandbox, job.request_digest,
                  formatted("{}: {}", job.id, job.command)});
  std::string if_lost = result_if_lost(submission.identity);
  ledger_->claim(job, std::move(if_lost),
                 [this, job, submission = std::make_shared<Submission>(std::move(submission)), hooks = std::move(hooks),
                  done = std::move(done)](Result<std::optional<JobRecord>> claimed) {
                   if (!claimed) return done(claimed.error());
                   auto& earlier = claimed.value();
                   trail_->was_noted(claim_event(job, earlier));
                   if (earlier && earlier->request_digest != job.request_digest) {
                     return done(make_error(ErrorCode::key_conflict,
                                            "key: {} names the job {}, whose request was different; use a new key",
                                            quote(job.key), earlier->id));
                   }
                   if (earlier) return done(current(std::move(*earlier)));
                   Live& live = live_[job.id];
                   live.record = job;
                   live.kind = submission->kind;
                   done(job);
                   launch(std::move(*submission), hooks, live);
                 });
}

void JobBook::launch(Submission submission, JobHooks hooks, Live& live) {
  hooks.on_result =
      after(std::move(hooks.on_result), [this, &live](JobResult result) { take_result(live, std::move(result)); });
  hooks.on_output = after(std::move(hooks.on_output), [&live](Stream stream, std::string_view bytes) {
    for (const Watcher& watcher : live.watchers) {
      if (watcher.on_output && !watcher.owner.expired()) watcher.on_output(stream, bytes);
    }
  });
  hooks.on_start = [this, &live] {
    const bool is_sandbox = live.kind == RequestKind::sandbox;
    live.record.state = is_sandbox ? JobState::open : JobState::running;
    trail_->note(event_for(live.record, is_sandbox ? "opened" : "started", live.record.caller));
    for (const Watcher& watcher : live.watchers) {
      if (watcher.on_start && !watcher.owner.expired()) watcher.on_start(live.record);
    }
  };
  hooks.on_target = [this, &live](const NetworkUse& use) {
    trail_->note(
        event_for(live.record, use.allowed ? "network_allowed" : "network_denied", live.record.caller,
                  formatted("{}{}{}", use.target, use.fetch ? " (fetch)" : "", use.allowed ? "" : ": " + use.reason)));
  };
  if (!live.cancelled) return supervisor_.submit(std::move(submission), std::move(hooks));
  submission.identity.verdict = Verdict::cancelled;
  hooks.on_result(std::move(submission.identity));
}

void JobBook::take_result(Live& live, JobResult result) {
  std::vector<AuditEvent> events;
  if (result.error && result.error->is(ErrorCode::denied))
    events.push_back(event_for(live.record, "denied", live.record.caller, result.error->message));
  events.emplace_back(event_for(live.record, "ended", live.record.caller, ending_of(result))).verdict =
      name_of(result.verdict);
  JobRecord ended = live.record;
  ended.state = JobState::done;
  ended.verdict = name_of(result.verdict);
  ended.ending = {result.exit_code, result.signal};
  if (result.started_ns != 0) ended.ending.wall_ns = result.usage.wall.count();
  ended.ending.error = error_for_listings(result);
  metrics_.add(result, live.kind);

  const uint64_t size = size_of(result);
  live.unrecorded = holds_.until_recorded(ended.principal, size);
  supervisor_.workers().run_if(
      size > ResultPart::usual_size,
      [result = std::move(result)]() mutable { return std::make_shared<const SplitResult>(std::move(result)); },
      [this, &live, ended, events](std::shared_ptr<const SplitResult> split) mutable {
        ended.result_bytes = split->bytes();
        ended.result_parts = split->parts().size();
        ended.result = std::move(split);
        record_end(live, ended, events);
      },
      ended.principal);
}

void JobBook::record_end(Live& live, const JobRecord& ended, const std::vector<AuditEvent>& events) {
  // The hold keeps the result from expiring before those who wait for it have taken their own.
  ledger_->finish(
      ended, events, [this, &live, ended, events, hold = holds_.until_sent(ended)](const Result<>& recorded) {
        if (recorded) {
          for (const AuditEvent& event : events) trail_->was_noted(event);
          return announce_end(live, ended);
        }
        // Nobody hears of a result that a crash could still turn into `lost`.
        listener_(event_for(live.record, "record_failed", live.record.caller, recorded.error().message));
        if (ledger_->is_gone()) return announce_end(live, recorded.error());
        live.retry =
            loop_.after(std::chrono::seconds(1), [this, &live, ended, events] { record_end(live, ended, events); });
      });
}

void JobBook::announce_end(Live& live, const Result<JobRecord>& ended) {
  const auto watchers = std::move(live.watchers);
  live_.erase(std::string(live.record.id));
  if (ended) {
    const JobRecord& job = ended.value();
    for (Endings& endings : ended_during_lists_) endings[job.id] = {job.verdict, job.ending};
  }
  for (const Watcher& watcher : watchers) {
    if (watcher.on_end && !watcher.owner.expired()) watcher.on_end(ended);
  }
}

// The ledger keeps its order, so a record that it has just read as not done is still live.
JobRecord JobBook::current(JobRecord job) const {
  if (const auto live = live_.find(job.id); live != live_.end()) job.state = live->second.record.state;
  return job;
}

void JobBook::find(const std::optional<std::string>& principal, const std::string& id, const std::string& key,
                   Found done) {
  if (const auto live = live_.find(id);
      key.empty() && live != live_.end() && (!principal || live->second.record.principal == *principal))
    return done(live->second.record);
  ledger_->find(principal, id, key,
                [this, name = key.empty() ? id : key, done = std::move(done)](Result<std::optional<JobRecord>> found) {
                  if (!found) return done(found.error());
                  auto& job = found.value();
                  if (!job) return done(unknown_job(name));
                  done(current(std::move(*job)));
                });
}

void JobBook::find_named(const std::optional<std::string>& principal, const std::string& name, const std::string& lane,
                         Found done) {
  if (const JobRecord* job = live_record(name); job != nullptr && (!principal || job->principal == *principal))
    return done(*job);
  ledger_->list({.principal = principal, .name = name, .newest = Records::rows_at_once}, lane,
                [this, principal, name, done = std::move(done)](const Result<std::vector<JobRecord>>& jobs) {
                  const Result<std::string> id = jobs ? job_meant_by(name, jobs.value()) : jobs.error();
                  id ? find(principal, id.value(), "", done) : done(id.error());
                });
}

std::vector<std::string> JobBook::live_ids(const std::optional<std::string>& principal) const {
  std::vector<const JobRecord*> jobs;
  for (const auto& [id, live] : live_) {
    if (!principal || live.record.principal == *principal) jobs.push_back(&live.record);
  }
  std::ranges::sort(jobs, {}, &JobRecord::submitted_ns);
  std::vector<std::string> ids(jobs.size());
  std::ranges::transform(jobs, ids.begin(), &JobRecord::id);
  return ids;
}

const JobRecord* JobBook::live_record(const std::string& id) const {
  const auto live = live_.find(id);
  return live != live_.end() ? &live->second.record : nullptr;
}

void JobBook::watch(const JobRecord& job, Watcher watcher) {
  if (const auto live = live_.find(job.id); live != live_.end()) {
    auto& watchers = live->second.watchers;
    // Only when the list would have to grow, so that many watchers do not each pay for all the others.
    if (watchers.size() == watchers.capacity()) {
      std::erase_if(watchers, [](const Watcher& other) { return other.owner.expired(); });
      watchers.reserve(2 * watchers.size());
    }
    return watchers.push_back(std::move(watcher));
  }
  if (!watcher.on_end) return;
  if (job.state == JobState::done) return watcher.on_end(job);
  watcher.on_end(result_expired(job));
}

void JobBook::cancel(const std::string& id, const Caller& caller) {
  const auto live = live_.find(id);
  if (live != live_.end() && !std::exchange(live->second.cancelled, true))
    trail_->note(event_for(live->second.record, "cancelled", caller));
  supervisor_.cancel(id);
}

void JobBook::close(const std::string& sandbox, const Caller& caller, const std::string& save,
                    std::function<void(Result<>)> decided) {
  supervisor_.close(
      sandbox, save, [this, sandbox, caller, save, decided = std::move(decided)](const Result<>& outcome) {
        const auto live = live_.find(sandbox);
        if (outcome && live != live_.end() && !std::exchange(live->second.closed, true))
          trail_->note(event_for(live->second.record, "closed", caller, save.empty() ? "" : "saved as " + save));
        decided(outcome);
      });
}

void JobBook::cancel_all(const Caller& caller) {
  for (const auto& [id, live] : live_) cancel(id, caller);
}

PieceSource JobBook::result_of(const JobRecord& job, const std::string& lane) {
  return [source = ledger_->result_of(job, lane), hold = holds_.until_sent(job)](TakePiece take) {
    source(std::move(take));
  };
}

void JobBook::list(const JobQuery& query, const std::string& lane,
                   std::function<void(Result<std::vector<JobRecord>>)> done) {
  const auto watch = ended_during_lists_.emplace(ended_during_lists_.end());
  ledger_->list(query, lane, [this, watch, done = std::move(done)](Result<std::vector<JobRecord>> jobs) {
    const Endings ended = std::move(*watch);
    ended_during_lists_.erase(watch);
    if (!jobs) return done(jobs.error());
    for (JobRecord& job : jobs.value()) {
      job = current(std::move(job));
      if (const auto ending = ended.find(job.id); ending != ended.end()) {
        job.state = JobState::done;
        std::tie(job.verdict, job.ending) = ending->second;
      }
    }
    done(std::move(jobs));
  });
}

void JobBook::settle_artifacts(const JobRecord& job, ArtifactState state, const Caller& caller,
                               std::function<void(Result<>)> done) {
  const AuditEvent event = event_for(job, state, caller);
  ledger_->settle(job.id, state, event, [this, event, done = std::move(done)](const Result<bool>& changed) {
    if (!changed) return done(changed.error());
    if (changed.value()) trail_->was_noted(event);
    done(success());
  });
}

}  // namespace entomb
