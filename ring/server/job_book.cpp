#include "ring/server/job_book.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

JobRecord record_of(const Submission& submission, const Caller& caller) {
  const Request& request = *submission.request;
  JobResult lost = submission.identity;
  lost.verdict = Verdict::lost;
  lost.error = Error{"supervisor_lost", "the supervisor died before the job had a result; it is not run again"};
  constexpr size_t longest_command = 200;
  const std::string command = join(std::span(request.argv).first(std::min(request.argv.size(), longest_command)), " ");
  return {.id = lost.id,
          .principal = lost.principal,
          .key = lost.key,
          .request_digest = lost.request_digest,
          .verb = request.verb,
          .repo = request.repo ? request.repo->url : "",
          .command = printable(command.substr(0, longest_command)),
          .caller = caller,
          .submitted_ns = wall_time_ns(),
          .result = json_text(to_json(lost))};
}

std::string ending_of(const JobResult& result) {
  std::string text(name_of(result.verdict));
  if (result.exit_code) text += formatted(" {}", *result.exit_code);
  if (result.signal) text += " " + signal_name(*result.signal);
  return text;
}

}  // namespace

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
  for (const AuditEvent& event : lost) book->listener_(event);
  ENTOMB_LET(book->ledger_, make_durable_ledger(loop, supervisor, std::move(records), options.retention));
  return book;
}

std::unique_ptr<JobBook> JobBook::in_memory(Loop& loop, Supervisor& supervisor, Listener listener) {
  std::unique_ptr<JobBook> book(new JobBook(loop, supervisor, std::move(listener)));
  book->secret_ = random_hex(32);
  book->ledger_ = make_memory_ledger(supervisor.workers());
  return book;
}

void JobBook::submit(Submission submission, const Caller& caller, std::function<Result<>(Permit&)> on_admission,
                     Found done) {
  const JobRecord job = record_of(submission, caller);
  ledger_->claim(
      job, [this, job, submission = std::make_shared<Submission>(std::move(submission)),
            on_admission = std::move(on_admission), done = std::move(done)](Result<std::optional<JobRecord>> claimed) {
        if (!claimed) return done(claimed.error());
        auto& earlier = claimed.value();
        listener_(claim_event(job, earlier));
        if (earlier && earlier->request_digest != job.request_digest) {
          return done(make_error("key_conflict", "key: {} names the job {}, whose request was different; use a new key",
                                 quote(job.key), earlier->id));
        }
        if (earlier) return done(current(std::move(*earlier)));
        Live& live = live_[job.id];
        live.record = job;
        done(job);
        launch(std::move(*submission), on_admission, live);
      });
}

void JobBook::launch(Submission submission, std::function<Result<>(Permit&)> on_admission, Live& live) {
  JobHooks hooks;
  hooks.on_result = [this, &live](JobResult result) {
    record_end(live, std::make_shared<const JobResult>(std::move(result)));
  };
  hooks.on_output = [&live](Stream stream, std::string_view bytes) {
    for (const Watcher& watcher : live.watchers) {
      if (watcher.on_output && !watcher.owner.expired()) watcher.on_output(stream, bytes);
    }
  };
  hooks.on_start = [this, &live] {
    live.record.state = "running";
    note(event_for(live.record, "started", live.record.caller));
  };
  hooks.on_target = [this, &live](const NetworkUse& use) {
    note(event_for(live.record, use.allowed ? "network_allowed" : "network_denied", live.record.caller,
                   formatted("{}{}{}", use.target, use.fetch ? " (fetch)" : "", use.allowed ? "" : ": " + use.reason)));
  };
  hooks.on_admission = std::move(on_admission);
  if (!live.cancelled) return supervisor_.submit(std::move(submission), std::move(hooks));
  submission.identity.verdict = Verdict::cancelled;
  hooks.on_result(std::move(submission.identity));
}

void JobBook::record_end(Live& live, const std::shared_ptr<const JobResult>& result) {
  std::vector<AuditEvent> events;
  if (result->error && result->error->code == "denied")
    events.push_back(event_for(live.record, "denied", live.record.caller, result->error->message));
  events.push_back(event_for(live.record, "ended", live.record.caller, ending_of(*result)));
  ledger_->finish(live.record, result, events, [this, &live, result, events](const Result<JobRecord>& ended) {
    if (!ended) {
      // Nobody hears of a result that a crash could still turn into `lost`.
      listener_(event_for(live.record, "record_failed", live.record.caller, ended.error().message));
      live.retry = loop_.after(std::chrono::seconds(1), [this, &live, result] { record_end(live, result); });
      return;
    }
    for (const AuditEvent& event : events) listener_(event);
    const auto watchers = std::move(live.watchers);
    live_.erase(result->id);
    for (const Watcher& watcher : watchers) {
      if (watcher.on_end && !watcher.owner.expired()) watcher.on_end(ended);
    }
  });
}

// The ledger keeps its order, so a record that it has just read as not done is still live.
JobRecord JobBook::current(JobRecord job) const {
  if (const auto live = live_.find(job.id); live != live_.end()) job.state = live->second.record.state;
  return job;
}

void JobBook::find(const std::string& principal, const std::string& id, const std::string& key, Found done) {
  ledger_->find(principal, id, key,
                [this, name = key.empty() ? id : key, done = std::move(done)](Result<std::optional<JobRecord>> found) {
                  if (!found) return done(found.error());
                  auto& job = found.value();
                  if (!job) return done(make_error("not_found", "there is no job {}", quote(name)));
                  done(current(std::move(*job)));
                });
}

void JobBook::watch(const JobRecord& job, Watcher watcher) {
  if (const auto live = live_.find(job.id); live != live_.end()) {
    std::erase_if(live->second.watchers, [](const Watcher& other) { return other.owner.expired(); });
    return live->second.watchers.push_back(std::move(watcher));
  }
  if (!watcher.on_end) return;
  if (job.state == "done") return watcher.on_end(job);
  watcher.on_end(
      make_error("expired", "the job {} ended as {}, and its result is no longer kept", job.id, job.verdict));
}

void JobBook::cancel(const std::string& id, const Caller& caller) {
  const auto live = live_.find(id);
  if (live == live_.end() || std::exchange(live->second.cancelled, true)) return;
  note(event_for(live->second.record, "cancelled", caller));
  supervisor_.cancel(id);
}

void JobBook::cancel_all(const Caller& caller) {
  for (const auto& [id, live] : live_) cancel(id, caller);
}

void JobBook::list(const std::string& principal, int64_t count,
                   std::function<void(Result<std::vector<JobRecord>>)> done) {
  ledger_->list(principal, count, [this, done = std::move(done)](Result<std::vector<JobRecord>> jobs) {
    if (!jobs) return done(jobs.error());
    for (JobRecord& job : jobs.value()) job = current(std::move(job));
    done(std::move(jobs));
  });
}

void JobBook::note(AuditEvent event, std::function<void(Result<>)> done) {
  const auto shared = std::make_shared<const AuditEvent>(std::move(event));
  ledger_->note(shared, [this, shared, done = std::move(done)](const Result<>& noted) {
    listener_(*shared);  // The log still gets an event that the disk refused.
    if (done) done(noted);
  });
}

void JobBook::settle_artifacts(const JobRecord& job, ArtifactState state, const Caller& caller,
                               std::function<void(Result<>)> done) {
  const AuditEvent event = event_for(job, state, caller);
  ledger_->settle(job, state, event, [this, event, done = std::move(done)](const Result<>& settled) {
    if (settled) listener_(event);
    done(settled);
  });
}

}  // namespace entomb
