#include "ring/supervisor/supervisor.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/reports/piece_reader.hpp"

namespace entomb {
namespace {

Result<> outcome_of_transfer(const JobResult& result) {
  if (result.error) return *result.error;
  if (result.succeeded()) return success();
  return make_error(ErrorCode::transfer_failed, "the transfer ended as {}", name_of(result.verdict));
}

Error not_open(const std::string& sandbox) {
  return make_error(ErrorCode::sandbox_closed, "the sandbox {} is not open", quote(sandbox));
}

}  // namespace

std::pair<Plan, Result<>> Supervisor::plan_for(const Submission& submission) {
  Result<Plan> plan = lower(*submission.request, submission.circumstances());
  if (plan) return {std::move(plan.value()), success()};
  return {Plan{submission.kind, submission.role}, plan.error()};
}

// Members go in the order that ends every process before the workers, who may be writing to one, are joined.
Supervisor::~Supervisor() { closing_ = true; }

Supervisor::Entry& Supervisor::add(const std::string& id) {
  const auto [entry, is_new] = entries_.try_emplace(id);
  require(is_new, "a job id was submitted twice");
  memory_guard_->wake();
  return entry->second;
}

Supervisor::Entry& Supervisor::add_sandbox(Submission submission, Plan plan, JobHooks hooks) {
  const std::string id = submission.identity.id;
  Entry& entry = add(id);
  const auto on_open = [this, &entry, share = submission.share] {
    entry.sandbox->main().queue_helpers_as(share);
    entry.sandbox->hold_back(queue_.is_held_back(entry.share));
    leave_queue(entry);
    const Budget only_to_open{.fds = entry.taken.fds - entry.fds_while_open};
    entry.taken.take(only_to_open);
    free_.give(only_to_open);
    deliver_soon();
  };
  hooks.on_admission = [ask = std::move(hooks.on_admission)](Permit& permit) -> Result<> {
    if (ask) ENTOMB_TRY(ask(permit));
    permit.helpers_queue_as.reset();  // They use the place that it has just been given.
    return success();
  };
  hooks.on_start = [this, &entry, tell = std::move(hooks.on_start)] {
    note_start(entry);
    if (tell) tell();
  };
  entry.sandbox = std::make_unique<Sandbox>(*services_, std::move(submission), std::move(plan), std::move(hooks),
                                            Sandbox::Listener{on_open, [this, id] { finished(id); }});
  return entry;
}

Result<> Supervisor::check_needs(const Entry& entry, const Request& request) const {
  if (entry.needs.fds > whole_.fds) {
    return make_error(ErrorCode::control_unavailable, "too few file descriptors are free")
        .with_fix(request.network.is_wanted() ? "raise ulimit -n, or lower limits.connections" : "raise ulimit -n");
  }
  if (entry.needs.output_bytes > whole_.output_bytes) {
    return invalid_field("limits.output",
                         formatted("both streams together exceed the {} that the supervisor has for output",
                                   to_string(Size{whole_.output_bytes})))
        .with_fix("lower it, or raise --output-memory");
  }
  // Open sandboxes can stay for hours, so they must leave room for jobs and for their own commands.
  if (entry.sandbox && !entry.sandbox->is_job() && fds_of_open_sandboxes_ > whole_.fds / 4 * 3) {
    return make_error(ErrorCode::too_many_sandboxes, "too few file descriptors are free for another open sandbox")
        .with_fix("close some, or raise ulimit -n");
  }
  return success();
}

void Supervisor::submit(Submission submission, JobHooks hooks) {
  if (submission.kind == RequestKind::command) return add_command(std::move(submission), std::move(hooks), {});
  const Share share = submission.share;
  auto [plan, allowed] = plan_for(submission);
  const Budget needs = Budget::needed_by(*submission.request, plan);
  Entry& entry = add_sandbox(std::move(submission), std::move(plan), std::move(hooks));
  Sandbox& sandbox = *entry.sandbox;
  entry.needs = needs;
  entry.share = share.name;
  entry.place = queue_.add(share, &entry);
  if (!sandbox.is_job()) {
    ++open_sandboxes_;
    entry.fds_while_open = Budget::fds_while_open(sandbox.main().request(), sandbox.main().plan());
    fds_of_open_sandboxes_ += entry.fds_while_open;
    if (closing_when_idle_) sandbox.close_when_idle();
  }
  if (allowed) allowed = check_needs(entry, sandbox.main().request());
  if (!allowed) return sandbox.main().fail(Verdict::refused, allowed.error());
  admit();
}

// A command cannot wait for room, since what holds the room may be waiting for the command.
Result<> Supervisor::admit_command(Entry& entry, const Permit& permit) {
  const Request& request = entry.command->request();
  ENTOMB_TRY(check_needs(entry, request));
  if (!free_.covers(entry.needs))
    return make_error(ErrorCode::queue_full, "the supervisor is out of file descriptors or of memory for output")
        .with_fix("try again later");
  const auto [own, is_first] = taken_by_commands_.try_emplace(request.principal);
  Budget wanted = own->second;
  wanted.give(entry.needs);
  if (permit.commands_have_a_share && !is_first && !Budget{0, whole_.fds / 2, whole_.output_bytes / 2}.covers(wanted))
    return make_error(ErrorCode::queue_full, "this principal's commands have their share of the supervisor")
        .with_fix("let some end, or lower their limits.output");
  own->second = wanted;
  pool_->hurry_departures();
  entry.share = request.principal;
  entry.taken = entry.needs;
  free_.take(entry.taken);
  return success();
}

// An eighth of all is never lent, and a principal gets no more than it leaves to the others.
std::optional<Ticket> Supervisor::lend_fds(const std::string& principal, size_t count) {
  const auto own = lent_fds_.find(principal);
  const size_t held = count + (own != lent_fds_.end() ? own->second : 0);
  if (free_.fds < whole_.fds / 8 + count + held) return std::nullopt;
  lent_fds_[principal] = held;
  free_.take({.fds = count});
  return Ticket([this, principal, count] {
    lent_fds_.at(principal) -= count;
    if (lent_fds_.at(principal) == 0) lent_fds_.erase(principal);
    free_.give({.fds = count});
    if (!closing_ && queue_.size() > 0) deliver_soon();
  });
}

void Supervisor::add_command(Submission submission, JobHooks hooks, CommandSpec spec) {
  const std::string id = submission.identity.id;
  const std::string sandbox_id = submission.sandbox;
  Entry& entry = add(id);
  entry.sandbox_of_command = sandbox_id;
  auto [plan, allowed] = plan_for(submission);
  entry.needs = Budget::needed_by(*submission.request, plan);
  hooks.on_admission = [this, &entry, ask = std::move(hooks.on_admission)](Permit& permit) -> Result<> {
    if (ask) ENTOMB_TRY(ask(permit));
    return admit_command(entry, permit);
  };
  entry.command = std::make_unique<Command>(*services_, submission, std::move(plan), std::move(hooks), std::move(spec));
  Command& command = *entry.command;
  const auto on_finished = [this, id] { finished(id); };
  Sandbox* const sandbox = find_sandbox(sandbox_id);
  if (sandbox == nullptr) allowed = not_open(sandbox_id);
  if (allowed) return sandbox->run(command, on_finished);
  command.set_owner({.on_finished = on_finished});
  command.fail(Verdict::refused, allowed.error());
}

std::string Supervisor::transfer(const std::string& sandbox, std::vector<std::string> argv, CommandSpec spec,
                                 const Reach& reach, JobHooks hooks) {
  Request request;
  if (Sandbox* found = find_sandbox(sandbox)) {
    request = defaults_for_commands(found->main().request());
    const std::shared_ptr<const JobUser>& user = found->main().spec().user;
    if (spec.action == CommandSpec::Action::get && user && user->ids.may_gain()) request.user = "0:0";
  }
  if (!reach.user.empty()) request.user = reach.user;
  spec.confined = reach.is_confined;
  request.argv = std::move(argv);
  request.env.clear();
  request.explain = false;
  // The limits that the user chose for commands are not for Entomb's own work.
  Limits& limits = request.limits;
  limits.cpu.reset();
  limits.stack = Limits().stack;
  limits.hard_stack.reset();
  limits.output = Size{0};
  limits.on_output_limit = OnOutputLimit::truncate;
  limits.grace = {};
  Submission submission{.identity = result_for(request), .kind = RequestKind::command, .sandbox = sandbox};
  submission.request = std::make_shared<const Request>(std::move(request));
  std::string id = submission.identity.id;
  add_command(std::move(submission), std::move(hooks), std::move(spec));
  return id;
}

std::string Supervisor::put(const std::string& sandbox, std::vector<FilePiece> pieces, Transferred done,
                            const Reach& reach) {
  const CommandSpec spec{.action = CommandSpec::Action::put,
                         .pieces = std::make_shared<const std::vector<FilePiece>>(std::move(pieces))};
  return transfer(sandbox, {}, spec, reach,
                  {[done = std::move(done)](const JobResult& result) { done(outcome_of_transfer(result)); }});
}

std::string Supervisor::get(const std::string& sandbox, const std::string& path,
                            std::function<void(FilePiece)> on_piece, Transferred done, const Reach& reach) {
  struct Reading {
    PieceReader reader;
    Result<> outcome = success();
  };
  const auto reading = std::make_shared<Reading>();
  JobHooks hooks;
  hooks.on_output = [reading, on_piece = std::move(on_piece)](Stream stream, std::string_view bytes) {
    if (stream == Stream::out && reading->outcome) reading->outcome = reading->reader.add(bytes, on_piece);
  };
  hooks.on_result = [reading, done = std::move(done)](const JobResult& result) {
    done(reading->outcome ? outcome_of_transfer(result) : reading->outcome);
  };
  return transfer(sandbox, {job_path(path)}, {.action = CommandSpec::Action::get}, reach, std::move(hooks));
}

Sandbox* Supervisor::find_sandbox(const std::string& id) {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second.sandbox.get();
}

Command* Supervisor::find_command(const std::string& id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return nullptr;
  return found->second.sandbox ? &found->second.sandbox->main() : found->second.command.get();
}

void Supervisor::cancel(const std::string& id) {
  if (Sandbox* sandbox = find_sandbox(id)) return sandbox->cancel();
  if (has_background(id)) services_->background.at(id)();  // It may still wait for their output.
  if (Command* command = find_command(id)) command->stop(Verdict::cancelled);
}

// Not the helpers: each ends with the job it works for, and a patch is still wanted after a cancel.
void Supervisor::cancel_all() {
  std::vector<Sandbox*> sandboxes;
  for (const auto& [id, entry] : entries_) {
    if (entry.sandbox && !entry.is_helper) sandboxes.push_back(entry.sandbox.get());
  }
  for (Sandbox* sandbox : sandboxes) sandbox->cancel();
}

void Supervisor::snapshot(const std::string& sandbox, const std::string& name, Copied done) {
  Sandbox* const found = find_sandbox(sandbox);
  if (found == nullptr) return done(not_open(sandbox));
  using Kind = Snapshots::Order::Kind;
  found->store({name.empty() ? Kind::fork : Kind::snapshot, name, std::move(done)});
}

Result<> Supervisor::set_rules(const std::string& sandbox, const std::vector<std::string>& allow) {
  Sandbox* const found = find_sandbox(sandbox);
  return found != nullptr ? found->set_rules(allow) : not_open(sandbox);
}

Result<uint16_t> Supervisor::forward(const std::string& sandbox, ForwardOrder order) {
  Sandbox* const found = find_sandbox(sandbox);
  return found != nullptr ? found->forward(std::move(order)) : not_open(sandbox);
}

void Supervisor::stop_forwarding(const std::string& sandbox, uint16_t local_port) {
  if (const Sandbox* found = find_sandbox(sandbox)) found->stop_forwarding(local_port);
}

void Supervisor::close(const std::string& sandbox, const std::string& save,
                       const std::function<void(Result<>)>& decided) {
  const auto tell = [decided](Result<> outcome) {
    if (decided) decided(std::move(outcome));
  };
  Sandbox* const found = find_sandbox(sandbox);
  if (found != nullptr && !found->is_job()) return found->close(save, tell);
  tell(save.empty() ? Result<>(success()) : not_open(sandbox));
}

void Supervisor::close_all_when_idle() {
  closing_when_idle_ = true;
  for (const auto& [id, entry] : entries_) {
    if (entry.sandbox && !entry.sandbox->is_job()) entry.sandbox->close_when_idle();
  }
}

Result<> Supervisor::write_stdin(const std::string& id, std::string bytes, bool is_end, StdinFeed::Written written) {
  if (Command* command = find_command(id)) return command->write_stdin(std::move(bytes), is_end, std::move(written));
  written(false);
  return success();
}

Result<> Supervisor::resize(const std::string& id, TerminalSize size) {
  Command* command = find_command(id);
  return command != nullptr ? command->resize(size) : success();
}

Output Supervisor::output_so_far(const std::string& id, Stream stream) {
  const Command* command = find_command(id);
  return command != nullptr ? command->output_so_far(stream) : Output();
}

Supervisor::KeptBytes Supervisor::kept_bytes(const std::string& id) {
  const Command* command = find_command(id);
  if (command == nullptr) return {};
  const uint64_t most = 2 * command->request().limits.kept_output().bytes;
  return {std::min(command->bytes_printed(), most), most};
}

void Supervisor::pause_output(const std::string& id, Stream stream, bool paused) {
  if (Command* command = find_command(id)) command->pipe(stream).set_paused(paused);
}

void Supervisor::close_output(const std::string& id, Stream stream) {
  if (Command* command = find_command(id)) command->close_output(stream);
}

void Supervisor::hold_back(const std::string& share, bool held) {
  queue_.hold_back(share, held);
  for (auto entry = entries_.begin(); open_sandboxes_ > 0 && entry != entries_.end(); ++entry) {
    if (entry->second.sandbox && entry->second.share == share) entry->second.sandbox->hold_back(held);
  }
  if (!held) deliver_soon();
}

void Supervisor::admit() {
  JobQueue<Entry*>::Room room;
  while (free_.jobs > 0) {
    room.for_helpers = has_memory_for_helper();
    Entry* const* next = queue_.next(room);
    if (next == nullptr) return;
    Entry& entry = **next;
    if (!free_.covers(entry.needs)) {
      // No job may pass this one. Helpers must, since the sandboxes that they close may hold what it lacks.
      if (entry.is_helper) return;
      room.for_jobs = false;
      continue;
    }
    queue_.start(entry.place.value());
    entry.taken = entry.needs;
    free_.take(entry.taken);
    entry.sandbox ? entry.sandbox->admit() : std::exchange(entry.on_place, {})();
  }
}

// An open sandbox keeps that fd for its spare runner, and a helper has taken none.
void Supervisor::note_start(Entry& entry) {
  if (!entry.sandbox || !entry.sandbox->is_job() || entry.is_helper) return;
  const Budget spare{.fds = Budget::fds_until_start};
  entry.taken.take(spare);
  free_.give(spare);
  if (queue_.size() > 0 && free_.jobs > 0) deliver_soon();
}

void Supervisor::leave_queue(Entry& entry) {
  if (entry.place) queue_.remove(*std::exchange(entry.place, {}));
  free_.give({.jobs = std::exchange(entry.taken.jobs, 0)});
}

void Supervisor::finished(const std::string& id) {
  Entry& entry = finished_.emplace_back(std::move(entries_.extract(id).mapped()));
  leave_queue(entry);
  free_.give(entry.taken);
  if (entry.command && entry.taken.fds > 0) {
    Budget& own = taken_by_commands_.at(entry.share);
    own.take(entry.taken);
    if (own.fds == 0) taken_by_commands_.erase(entry.share);
  }
  if (entry.sandbox && !entry.sandbox->is_job()) {
    --open_sandboxes_;
    fds_of_open_sandboxes_ -= entry.fds_while_open;
  }
  require(entries_.empty() ? free_ == whole_ : whole_.covers(free_), "the budget has lost count");
  deliver_soon();
}

void Supervisor::deliver_soon() {
  if (!delivery_) delivery_ = loop_.after({}, [this] { deliver(); });
}

// Results go out from the top of the loop, where a hook may do anything.
void Supervisor::deliver() {
  for (int count = 0; count < 64 && !finished_.empty(); ++count) {
    const Entry entry = std::move(finished_.front());
    finished_.pop_front();
    (entry.sandbox ? entry.sandbox->main() : *entry.command).deliver();
  }
  if (!finished_.empty()) deliver_soon();
  admit();
}

}  // namespace entomb
