#include "ring/server/job_calls.hpp"

#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

constexpr uint64_t small_result = 16384;

// A copy of what a running job has printed, as its result would keep it, to be sent in small notifications.
class KeptOutput {
 public:
  KeptOutput(Supervisor& supervisor, const std::string& id)
      : id_(id), streams_{supervisor.output_so_far(id, Stream::out), supervisor.output_so_far(id, Stream::err)} {}

  // Nothing at the end.
  std::optional<json::object> next() {
    while (stream_ < streams_.size() && sent_ == streams_[stream_].kept.size()) {
      ++stream_;
      sent_ = 0;
    }
    if (stream_ == streams_.size()) return std::nullopt;
    const Output& output = streams_[stream_];
    const size_t end = sent_ < output.head ? output.head : output.kept.size();
    std::string_view bytes = std::string_view(output.kept).substr(sent_, std::min(end - sent_, ResultPart::usual_size));
    if (sent_ + bytes.size() < end) bytes.remove_suffix(unfinished_character(bytes));
    const uint64_t dropped = sent_ == output.head ? output.dropped() : 0;
    sent_ += bytes.size();
    return output_piece(id_, static_cast<Stream>(stream_), bytes, dropped);
  }

 private:
  std::string id_;
  std::array<Output, 2> streams_;
  size_t stream_ = 0;
  size_t sent_ = 0;
};

}  // namespace

json::object summary_of(const JobRecord& job, bool is_new) {
  json::object summary = to_json(job);
  summary["new"] = is_new;
  return summary;
}

void JobCalls::answer_submission(const CallPtr& call, const Message::Params& params, const Intake::Accepted& accepted,
                                 bool wait) {
  const JobRecord& job = accepted.job;
  if (!wait) return call->answer(json_text(summary_of(job, accepted.is_new)));
  if (params.announce) call->notify("accepted", summary_of(job, accepted.is_new));
  if (params.stream && !accepted.is_new) return logs(call, job, true);
  params.stream ? stream(call, job, !params.detach) : await_end(call, job, {});
  book_.watch(job, {call->connection(), [this, id = job.id](const auto&) {
                      if (!supervisor_.has_background(id)) book_.ledger().delivered(id);
                    }});
}

// The answer waits until the job has taken the bytes, which is how a job that reads slowly slows its client down.
void JobCalls::write_stdin(const CallPtr& call, const JobRecord& job, std::string bytes, bool is_end) {
  call->park();
  const auto written = [call](bool taken) { call->answer(json_text(json::object{{"taken", taken}})); };
  if (job.state == JobState::done) return written(false);
  if (const auto queued = supervisor_.write_stdin(job.id, std::move(bytes), is_end, written); !queued)
    call->fail(queued.error());
}

void JobCalls::answer_with_result(Call& call, const JobRecord& job, bool with_state) {
  const auto client = call.connection();
  if (!client) return;
  // The usual result, of a job that has just ended, need not be read back.
  if (job.result && job.result_bytes <= small_result && client->backlog() <= small_result * 8) {
    std::string result = job.result->whole_json(job.files);
    if (with_state) add_state(result);
    return call.answer(result);
  }
  client->owed_for.insert(job.principal);
  call.answer([result = book_.result_of(job, call.lane()),
               lacks_state = std::make_shared<bool>(with_state)](const TakePiece& take) {
    result([lacks_state, take](Result<Piece> piece) {
      if (piece && std::exchange(*lacks_state, false)) add_state(piece.value().text);
      take(std::move(piece));
    });
  });
}

void JobCalls::observe(const CallPtr& call, const JobRecord& job) {
  if (job.state == JobState::done) return answer_with_result(*call, job, true);
  call->answer(json_text(to_json(job)));
}

void JobCalls::await_end(const CallPtr& call, const JobRecord& job,
                         std::function<void(Stream, std::string_view)> on_output) {
  const auto client = call->connection();
  if (!client) return;
  call->park();
  const auto on_end = [this, call, &streamed = client->streamed_jobs, id = job.id](const Result<JobRecord>& ended) {
    streamed.erase(id);
    ended ? answer_with_result(*call, ended.value(), false) : call->fail(ended.error());
  };
  book_.watch(job, {call->interest(), on_end, std::move(on_output)});
}

void JobCalls::wait(const CallPtr& call, const JobRecord& job) {
  call->allow_abandoning();
  await_end(call, job, {});
}

// Only a job that is tied to a client waits for it. Otherwise a slow client misses output, and is told how much.
void JobCalls::stream(const CallPtr& call, const JobRecord& job, bool waits) {
  const auto client = call->connection();
  if (!client) return;
  if (waits) client->streamed_jobs.insert(job.id);
  await_end(call, job,
            [this, call, &to = *client, id = job.id, waits, dropped = std::array<uint64_t, 2>{}](
                Stream from, std::string_view bytes) mutable {
              uint64_t& missed = dropped[static_cast<size_t>(from)];
              if (!waits && to.is_far_behind()) {
                missed += bytes.size();
                return;
              }
              call->notify("output", output_piece(id, from, bytes, std::exchange(missed, 0)));
              if (waits && to.backlog() > Connection::slow_backlog) supervisor_.pause_output(id, from, true);
            });
}

// The copy is made only when the client has read all before it, and its uid has room. By then the job may have ended,
// so it is looked up again. One that has ended has its output in its result, and nothing is sent for it.
void JobCalls::logs(const CallPtr& call, const JobRecord& job, bool follow) {
  const auto client = call->connection();
  if (!client) return;
  call->park();
  call->allow_abandoning();
  client->send([this, call, &to = *client, principal = job.principal, id = job.id, follow,
                kept = std::make_shared<std::optional<KeptOutput>>()](const TakePiece& take) {
    if (*kept) {
      const auto piece = (*kept)->next();
      return take(piece ? Piece{call->notification("output", *piece), false} : Piece());
    }
    const auto begin = [this, call, follow, kept, take](const Result<JobRecord>& now) {
      if (call->is_answered()) return take(Piece());
      if (now) {
        kept->emplace(supervisor_, now.value().id);
        follow ? stream(call, now.value(), false) : observe(call, now.value());
      } else {
        call->fail(now.error());
      }
      take(Piece{.last = !now});
    };
    const auto bytes = supervisor_.kept_bytes(id);
    to.await_room_to_copy(bytes.now, bytes.most,
                          [this, principal, id, begin] { book_.find(principal, id, "", begin); });
  });
}

}  // namespace entomb
