#include "ring/server/sandbox_calls.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"
#include "sandbox/image/image_json.hpp"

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

std::string describe_rules(const std::vector<std::string>& allow) {
  constexpr size_t longest_list = 4096;
  std::string list = allow.empty() ? "none" : join(allow, ",");
  if (list.size() <= longest_list) return list;
  return formatted("{}... ({} in all, {})", list.substr(0, longest_list), allow.size(), digest_of(list));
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
  submit(call, authority, {.params = params}, std::move(holding.value()));
}

void SandboxCalls::submit(const CallPtr& call, const Authority& authority, Intake::Incoming incoming,
                          std::shared_ptr<const Holding> holding) {
  incoming.kind = RequestKind::sandbox;
  const auto changed_rules = incoming.origin ? incoming.origin->changed_rules : std::nullopt;
  const auto on_accepted = [this, call, params = incoming.params,
                            rules = changed_rules.value_or(incoming.params->request.request.network.allow),
                            holding = std::move(holding)](const Intake::Accepted& accepted) {
    const std::string& id = accepted.job.id;
    if (accepted.is_new) {
      sandboxes_[id] = {accepted.opened, holding, params, call->caller, rules};
      book_.watch(accepted.job, {holdings_, [this, id](const auto&) { sandboxes_.erase(id); }});
    }
    if (params->announce) call->notify("accepted", summary_of(accepted.job, accepted.is_new));
    answer_once_open(call, accepted);
  };
  intake_.submit(call, authority, std::move(incoming), on_accepted);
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
  Result<> allowed = authority.may_transfer(*sandbox.value(), is_put ? "inputs" : "collect");
  if (allowed) allowed = authority.may_transfer_as(*sandbox.value(), params->user);
  auto place = allowed ? intake_.take_place(authority, is_put ? params->size : bytes_of_a_get) : allowed.error();
  if (!place) return intake_.refuse(call, job.principal, place.error(), job.request_digest, job.id);

  // A verb's mounts and overlays are for its command, and not for its caller.
  const Supervisor::Reach reach{.is_confined = !sandbox.value()->verb.empty(), .user = params->user};
  const Transfer transfer{call, params, job.id, reach, std::move(place.value())};
  const std::string files = is_put ? describe_put(params->pieces) : quote(params->path);
  const AuditEvent event = event_for(job, is_put ? "put" : "get", call->caller,
                                     reach.user.empty() ? files : formatted("as {}, {}", quote(reach.user), files));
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

void SandboxCalls::snapshot(const CallPtr& call, const Authority& authority, const JobRecord& job,
                            const std::string& name) {
  const auto sandbox = find_open(job);
  if (!sandbox) return call->fail(sandbox.error());
  const Result<> allowed = authority.may_save(*sandbox.value(), name);
  const auto place = allowed ? intake_.take_place(authority, name.size()) : allowed.error();
  if (!place) return intake_.refuse(call, job.principal, place.error(), "", job.id);
  call->park();
  supervisor_.snapshot(job.id, name, [this, call, job, name, place](Result<SandboxCopy> outcome) {
    const auto copy = in_field("save", ErrorCode::save_failed, std::move(outcome));
    if (!copy) return call->fail(copy.error());
    book_.trail().note(event_for(job, "snapshot", call->caller, "saved as " + name));
    call->answer(json_text(to_json(name, *copy.value().trees.image, copy.value().warnings)));
  });
}

// The copy is a sandbox like any other, which the policy must allow as it is now.
void SandboxCalls::fork(const CallPtr& call, const Authority& authority, const JobRecord& job, const Params& params) {
  const auto sandbox = find_open(job);
  if (!sandbox) return call->fail(sandbox.error());
  const Result<> allowed = authority.may_still_use(*sandbox.value());
  const auto holding = allowed ? hold(authority, "") : allowed.error();
  const auto place = holding ? intake_.take_place(authority, params->size) : holding.error();
  if (!place) return intake_.refuse(call, job.principal, place.error(), "", job.id);
  call->park();
  const auto opening = std::make_shared<Message::Params>(*params);
  opening->request = sandboxes_.at(job.id).params->request;
  opening->request.request.inputs = {};
  const auto open_copy = [this, call, job, opening, holding, place,
                          opened = sandbox.value()](Result<SandboxCopy> outcome) {
    place.value()->leave();
    auto copy = in_field("fork", ErrorCode::save_failed, std::move(outcome));
    if (!copy) return call->fail(copy.error());
    book_.trail().note(event_for(job, "forked", call->caller));
    const auto now = intake_.authority_of(call->caller, *opening);
    if (!now) return call->fail(now.error());
    const auto origin = std::make_shared<const SandboxCopy>(std::move(copy.value()));
    submit(call, now.value(), {.params = opening, .sandbox = opened, .origin = origin}, holding.value());
  };
  supervisor_.snapshot(job.id, "", open_copy);
}

void SandboxCalls::set_rules(const CallPtr& call, const Authority& authority, const JobRecord& job,
                             const std::vector<std::string>& allow) {
  const auto sandbox = find_open(job);
  if (!sandbox) return call->fail(sandbox.error());
  Result<> outcome = authority.may_set_rules(*sandbox.value(), allow);
  if (outcome) outcome = intake_.check_trail(authority);
  if (outcome) outcome = supervisor_.set_rules(job.id, allow);
  if (!outcome) return intake_.refuse(call, job.principal, outcome.error(), "", job.id);
  OpenedSandbox changed = *sandbox.value();
  changed.used.note_rules(allow);
  sandboxes_.at(job.id).rules = allow;
  sandboxes_.at(job.id).opened = std::make_shared<const OpenedSandbox>(std::move(changed));
  book_.trail().note(event_for(job, "network_changed", call->caller, describe_rules(allow)),
                     [call](const Result<>& noted) { call->conclude(noted); });
}

void SandboxCalls::forward(const CallPtr& call, const Authority& authority, const JobRecord& job,
                           const Message::Params& params) {
  const auto sandbox = find_open(job);
  if (!sandbox) return call->fail(sandbox.error());
  if (!call->connection()) return;
  Result<> allowed = authority.may_forward(*sandbox.value());
  if (allowed) allowed = intake_.check_trail(authority);
  const auto on_end = [asker = std::weak_ptr(call)] {
    if (const CallPtr waiting = asker.lock()) waiting->answer("{}");
  };
  const auto local_port =
      allowed ? supervisor_.forward(job.id, {params.port, params.local_port, on_end}) : allowed.error();
  if (!local_port) return intake_.refuse(call, job.principal, local_port.error(), "", job.id);
  call->park();
  call->allow_abandoning();
  auto& forwards = sandboxes_.at(job.id).forwards;
  std::erase_if(forwards, [](const std::weak_ptr<Call>& earlier) { return earlier.expired(); });
  forwards.push_back(call);
  call->keep_until_answered(Ticket(
      [&supervisor = supervisor_, id = job.id, port = local_port.value()] { supervisor.stop_forwarding(id, port); }));
  const std::string address = formatted("127.0.0.1:{}", local_port.value());
  book_.trail().note(event_for(job, "forwarded", call->caller, formatted("{} to port {}", address, params.port)));
  call->notify("listening", {{"address", address}});
}

void SandboxCalls::take_back_networks() {
  for (auto& [id, sandbox] : sandboxes_) take_back_network(id, sandbox);
}

void SandboxCalls::take_back_network(const std::string& id, Known& sandbox) {
  const auto authority = intake_.authority_of(sandbox.opener, *sandbox.params);
  const Result<> may_forward = authority ? authority.value().may_forward(*sandbox.opened) : authority.error();
  for (const std::weak_ptr<Call>& forward : sandbox.forwards) {
    if (const CallPtr call = forward.lock(); call && !may_forward) call->fail(may_forward.error());
  }
  if (sandbox.rules.empty() || (authority && authority.value().may_reach(sandbox.rules))) return;
  if (!supervisor_.set_rules(id, {})) return;
  sandbox.rules.clear();
  book_.trail().note({"network_changed", sandbox.opener, sandbox.opened->defaults.principal, id, "",
                      "none, since the policy has taken a rule back"});
}

void SandboxCalls::close(const CallPtr& call, const Authority& authority, const JobRecord& job,
                         const std::string& save) {
  const auto sandbox = find_open(job);
  if (!sandbox && (sandbox.error().is(ErrorCode::not_found) || !save.empty())) return call->fail(sandbox.error());
  if (const auto allowed = save.empty() ? success() : authority.may_save(*sandbox.value(), save); !allowed)
    return intake_.refuse(call, job.principal, allowed.error(), "", job.id);
  call->park();
  book_.close(job.id, call->caller, save, [this, call, job](const Result<>& closing) {
    closing ? jobs_.wait(call, job) : call->fail(closing.error());
  });
}

}  // namespace entomb
