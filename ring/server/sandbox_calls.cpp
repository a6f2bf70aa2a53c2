#include "ring/server/sandbox_calls.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

// What a get counts for in the queue: about what it may have read before a slow client holds it back.
constexpr size_t bytes_of_a_get = size_t{1} << 20;

// Names every file, or as many as fit and a digest of the whole list.
std::string describe_put(const std::vector<FilePiece>& pieces) {
  constexpr size_t longest_list = 1024;
  size_t bytes = 0;
  std::vector<std::string> names;
  for (const FilePiece& piece : pieces) {
    bytes += piece.bytes.size();
    names.push_back(quote(piece.path) + (piece.offset > 0 ? formatted(" from byte {}", piece.offset) : ""));
  }
  const std::string list = join(names, ", ");
  if (list.size() <= longest_list) return formatted("{}: {}", counted(bytes, "byte"), list);
  return formatted("{}: {}... ({} in all, {})", counted(bytes, "byte"), printable(list.substr(0, longest_list)),
                   pieces.size(), digest_of(list));
}

// A verb's mounts and overlays are for its command, and not for its caller.
Supervisor::Reach reach_in(const OpenedSandbox& sandbox) {
  return sandbox.verb.empty() ? Supervisor::Reach::anywhere : Supervisor::Reach::own_files;
}

}  // namespace

class SandboxCalls::Holding {
 public:
  Holding(std::shared_ptr<Holdings> all, const std::string& principal, const std::string& key)
      : all_(std::move(all)), own_(all_->try_emplace(principal).first), key_(own_->second.insert(key)) {}
  Holding(const Holding&) = delete;
  ~Holding() {
    own_->second.erase(key_);
    if (own_->second.empty()) all_->erase(own_);
  }

 private:
  std::shared_ptr<Holdings> all_;
  Holdings::iterator own_;
  std::multiset<std::string>::iterator key_;
};

Result<std::shared_ptr<const SandboxCalls::Holding>> SandboxCalls::hold(const Authority& authority,
                                                                        const std::string& key) {
  const Grants* grants = authority.grants();
  const auto own = holdings_->find(authority.principal());
  // The key of a sandbox that it holds finds that one again, and opens no other.
  const bool is_at_cap = grants != nullptr && own != holdings_->end() && own->second.size() >= grants->max_open;
  if (is_at_cap && grants->max_open > 0 && (key.empty() || !own->second.contains(key))) {
    return make_error(ErrorCode::too_many_sandboxes, "{} may hold {} open at once", quote(authority.principal()),
                      grants->max_open)
        .with_fix("close one, or raise the policy's max_open");
  }
  return std::make_shared<const Holding>(holdings_, authority.principal(), key);
}

void SandboxCalls::open(const CallPtr& call, const Authority& authority, const Params& params) {
  auto holding = hold(authority, params->request.request.key);
  if (!holding) return intake_.refuse(call, authority.principal(), holding.error());
  const auto on_accepted = [this, call, params,
                            holding = std::move(holding.value())](const Intake::Accepted& accepted) {
    const std::string& id = accepted.job.id;
    if (accepted.is_new) {
      sandboxes_[id] = {accepted.opened, holding};
      book_.watch(accepted.job, {holdings_, [this, id](const auto&) { sandboxes_.erase(id); }});
    }
    if (params->announce) call->notify("accepted", summary_of(accepted.job, accepted.is_new));
    answer_once_open(call, accepted);
  };
  intake_.submit(call, authority, {params, RequestKind::sandbox}, on_accepted);
}

// One that ends first is answered with its result, which says why.
void SandboxCalls::answer_once_open(const CallPtr& call, const Intake::Accepted& accepted) {
  if (accepted.job.state == JobState::open) return call->answer(json_text(summary_of(accepted.job, accepted.is_new)));
  const auto unanswered = std::make_shared<CallPtr>(call);
  JobBook::Watcher watcher{call->connection()};
  watcher.on_start = [unanswered, is_new = accepted.is_new](const JobRecord& job) {
    std::exchange(*unanswered, {})->answer(json_text(summary_of(job, is_new)));
  };
  watcher.on_end = [this, unanswered](const Result<JobRecord>& job) {
    if (*unanswered) job ? jobs_.observe(*unanswered, job.value()) : (*unanswered)->fail(job.error());
  };
  book_.watch(accepted.job, std::move(watcher));
}

Result<std::shared_ptr<const OpenedSandbox>> SandboxCalls::find_open(const JobRecord& job) const {
  const auto found = sandboxes_.find(job.id);
  if (found != sandboxes_.end() && job.state == JobState::open) return found->second.opened;
  if (has_ended(job.state))
    return make_error(ErrorCode::sandbox_closed, "{} is not open: it has ended as {}", job.id, job.verdict);
  if (found != sandboxes_.end()) return make_error(ErrorCode::sandbox_closed, "the sandbox {} is not open yet", job.id);
  return make_error(ErrorCode::not_found, "{} is a job or a command, and not an open sandbox", job.id);
}

void SandboxCalls::exec(const CallPtr& call, const Authority& authority, const JobRecord& job, const Params& params) {
  auto sandbox = find_open(job);
  if (!sandbox) return call->fail(sandbox.error());
  intake_.submit(call, authority, {params, RequestKind::command, job.id, std::move(sandbox.value())},
                 [this, call, params](const Intake::Accepted& accepted) {
                   jobs_.answer_submission(call, *params, accepted, params->wait);
                 });
}

void SandboxCalls::transfer(const CallPtr& call, const Authority& authority, const JobRecord& job,
                            const Params& params) {
  const auto sandbox = find_open(job);
  if (!sandbox) return call->fail(sandbox.error());
  const bool is_put = params->method == Method::put;
  const auto allowed = authority.may_transfer(*sandbox.value(), is_put ? "inputs" : "collect");
  auto place = allowed ? intake_.take_place(authority, is_put ? params->size : bytes_of_a_get) : allowed.error();
  if (!place) return intake_.refuse(call, job.principal, place.error(), job.request_digest, job.id);

  const Transfer transfer{call, params, job.id, reach_in(*sandbox.value()), std::move(place.value())};
  const AuditEvent event =
      event_for(job, is_put ? "put" : "get", call->caller, is_put ? describe_put(params->pieces) : quote(params->path));
  book_.trail().note(event, [this, transfer, is_put](const Result<>& noted) {
    if (!noted) return transfer.call->fail(noted.error());
    transfer.call->park();  // The queue's bounds cover it from here on.
    is_put ? put(transfer) : get(transfer);
  });
}

void SandboxCalls::put(const Transfer& transfer) {
  supervisor_.put(
      transfer.sandbox, std::move(transfer.params->pieces),
      [transfer](const Result<>& outcome) { transfer.call->conclude(outcome); }, transfer.reach);
}

// Like a job that is streamed, a get waits for a slow client, and ends with its connection.
void SandboxCalls::get(const Transfer& transfer) {
  const CallPtr& call = transfer.call;
  const auto client = call->connection();
  if (!client) return;
  const auto id = std::make_shared<std::string>();
  const auto on_piece = [this, call, id](const FilePiece& piece) {
    call->notify("file", to_json(piece));
    const auto reader = call->connection();
    if (reader && reader->backlog() > Connection::slow_backlog) supervisor_.pause_output(*id, Stream::out, true);
  };
  const auto on_end = [call, id, place = transfer.place](const Result<>& outcome) {
    if (const auto reader = call->connection()) {
      reader->gets.erase(*id);
      reader->streamed_jobs.erase(*id);
    }
    call->conclude(outcome);
  };
  *id = supervisor_.get(transfer.sandbox, transfer.params->path, on_piece, on_end, transfer.reach);
  client->gets.insert(*id);
  client->streamed_jobs.insert(*id);
  if (transfer.params->announce) call->notify("accepted", {{"id", *id}});
}

void SandboxCalls::close(const CallPtr& call, const Authority& authority, const JobRecord& job,
                         const std::string& save) {
  const auto sandbox = find_open(job);
  if (!sandbox && (sandbox.error().is(ErrorCode::not_found) || !save.empty())) return call->fail(sandbox.error());
  if (const auto allowed = save.empty() ? success() : authority.may_save(*sandbox.value(), save); !allowed)
    return intake_.refuse(call, job.principal, allowed.error(), "", job.id);
  if (const auto closed = book_.close(job.id, call->caller, save); !closed) return call->fail(closed.error());
  jobs_.wait(call, job);
}

}  // namespace entomb
