#include "ring/server/server.hpp"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <boost/json/value_from.hpp>

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

constexpr size_t most_strangers = 8;
constexpr auto longest_stall = std::chrono::minutes(1);

}  // namespace

Result<std::unique_ptr<Server>> Server::start(Loop& loop, ServerOptions options, Log log) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  options.most_connections = std::min<size_t>(options.most_connections, files.rlim_cur / 4);
  options.supervisor.spare_fds = options.most_connections + most_strangers + 12;
  std::unique_ptr<Server> server(new Server(loop, std::move(options), std::move(log)));
  Server& self = *server;
  if (!self.options_.policy.empty()) {
    ENTOMB_LET(Policy policy, load_policy(self.options_.policy));
    self.policy_ = std::make_shared<const Policy>(std::move(policy));
  }
  ENTOMB_TRY(self.open_records());
  Intake& intake = self.intake_.emplace(*self.supervisor_, *self.book_, self.policy_, self.options_.most_queued);
  self.methods_.emplace(*self.supervisor_, *self.book_, intake, [&self] { return self.stats(); });
  if (self.options_.owner) {
    ENTOMB_TRY(self.serve_owner());
    return server;
  }
  ENTOMB_LET(self.listener_, listen_at(self.options_.socket, self.policy_ ? 0666 : 0600));
  self.accept();
  self.drop_stalled_clients();
  self.log_({{"event", "ready"},
             {"socket", printable(self.options_.socket)},
             {"concurrency", self.options_.supervisor.concurrency}});
  return server;
}

Result<> Server::open_records() {
  const auto listener = [this](const AuditEvent& event) { heard(event); };
  if (options_.owner) {
    ENTOMB_LET(supervisor_, Supervisor::create(loop_, options_.supervisor, Fd()));
    book_ = JobBook::in_memory(loop_, *supervisor_, listener);
    return success();
  }
  ENTOMB_LET(StateLock opened, StateLock::open(options_.supervisor.store.state));
  StateLock& lock = lock_.emplace(std::move(opened));
  ENTOMB_LET(supervisor_, Supervisor::create(loop_, options_.supervisor, lock.for_launcher()));
  ENTOMB_LET(book_, JobBook::open(loop_, *supervisor_, lock, options_.supervisor.store, listener));
  return success();
}

Result<> Server::serve_owner() {
  admit(std::move(options_.owner));
  if (connections_.empty())
    return make_error(ErrorCode::usage, "--private needs one end of a UNIX socket pair as standard input");
  // The socket alone would stay open in a child that the owner has forked.
  owner_process_.reset(static_cast<int>(::syscall(SYS_pidfd_open, connections_.begin()->second->caller().pid, 0)));
  if (!owner_process_) return os_error("cannot watch the process that made the socket");
  owner_death_ = loop_.when_readable(owner_process_.get(), [this] {
    for (const auto& [number, client] : connections_) client->close();
  });
  return success();
}

Server::~Server() {
  if (listener_) ::unlink(options_.socket.c_str());
}

void Server::reload() {
  if (options_.policy.empty()) return log_({{"event", "reload_failed"}, {"detail", "the server has no --policy"}});
  supervisor_->workers().run([path = options_.policy] { return load_policy(path); },
                             [this, number = ++reloads_](Result<Policy> policy) {
                               if (number != reloads_) return;
                               if (!policy)
                                 return log_({{"event", "reload_failed"}, {"detail", policy.error().message}});
                               policy_ = std::make_shared<const Policy>(std::move(policy.value()));
                               methods_->note_reload();
                               log_({{"event", "reloaded"}});
                             });
}

void Server::drain() {
  intake_->close();
  supervisor_->close_all_when_idle();
  book_->trail().write_counts();
  log_({{"event", "draining"}});
}

void Server::cancel_all() {
  intake_->cancel_pending();
  book_->cancel_all({::geteuid(), ::getpid(), ""});
}

bool Server::flushed() const {
  return std::ranges::all_of(connections_, [](const auto& entry) { return entry.second->flushed(); });
}

void Server::accept() {
  Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // Short of fds, the listener stays readable.
  const bool exhausted = !socket && errno != EAGAIN;
  if (socket) admit(std::move(socket));
  const auto again = [this] { accept(); };
  accepting_ =
      exhausted ? loop_.after(std::chrono::milliseconds(50), again) : loop_.when_readable(listener_.get(), again);
}

bool Server::knows(int64_t uid) const {
  return uid == ::geteuid() || (policy_ && policy_->name_of(static_cast<uint64_t>(uid)));
}

std::shared_ptr<Account> Server::account_of(int64_t uid) {
  std::shared_ptr<Account>& account = accounts_[uid];
  if (!account) account = std::make_shared<Account>(loop_);
  return account;
}

void Server::admit(Fd socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) return;
  const bool known = knows(peer.uid);
  const auto own = static_cast<size_t>(
      std::ranges::count_if(connections_, [&](const auto& entry) { return entry.second->caller().uid == peer.uid; }));
  const size_t most = options_.most_connections;
  if (known ? connections_.size() - strangers_.size() >= most || (policy_ && own >= (most + 1) / 2)
            : strangers_.size() >= most_strangers) {
    const std::string line = error_line(
        "null", make_error(ErrorCode::too_many_connections, "the server has too many connections; try again later"));
    ::send(socket.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    return;
  }
  const uint64_t number = ++connection_count_;
  connections_[number] = std::make_shared<Connection>(
      loop_, std::move(socket), Caller{peer.uid, peer.pid, ""},
      known ? account_of(peer.uid) : std::make_shared<Account>(loop_), known ? max_message_bytes : size_t{64} << 10,
      Connection::Handlers{[this, number](std::string line) { receive(number, std::move(line)); },
                           [this, number] { progressed(number); }, [this, number] { closed(number); }});
  if (!known)
    strangers_[number] = loop_.after(std::chrono::seconds(5), [this, number] { connections_.at(number)->close(); });
}

void Server::receive(uint64_t number, std::string line) {
  const auto client = connections_.at(number);
  if (trim(line).empty()) return client->set_parsing(false);
  const bool heavy = line.size() > size_t{64} << 10;
  client->set_parsing(heavy);
  client->begin_call();
  supervisor_->workers().run_if(
      heavy, [line = std::move(line)] { return read_message(line); },
      [this, number](const Message& message) {
        const auto found = connections_.find(number);
        if (found == connections_.end()) return;
        dispatch(found->second, message);
        found->second->set_parsing(false);
        if (strangers_.contains(number)) found->second->finish();
        found->second->end_call(false);
      },
      lane_of(client->caller()));
}

void Server::dispatch(const std::shared_ptr<Connection>& client, const Message& message) {
  Caller caller = client->caller();
  if (policy_) caller.name = policy_->name_of(static_cast<uint64_t>(caller.uid)).value_or("");
  const auto call = std::make_shared<Call>(client, message.id, std::move(caller));
  if (!message.params) return call->fail(message.params.error());
  if (client->has_too_many_calls())
    return call->fail(make_error(ErrorCode::too_many_calls, "too many calls are unanswered"));
  methods_->dispatch(call, message.params.value());
}

void Server::resume_streams(const Connection& client) {
  for (const std::string& id : client.streamed_jobs) {
    for (const Stream stream : {Stream::out, Stream::err}) supervisor_->pause_output(id, stream, false);
  }
}

void Server::progressed(uint64_t number) {
  const Connection& client = *connections_.at(number);
  if (client.backlog() <= Connection::slow_backlog) resume_streams(client);
}

void Server::closed(uint64_t number) {
  const auto client = std::move(connections_.extract(number).mapped());
  strangers_.erase(number);
  resume_streams(*client);
  for (const std::string& id : client->tied_jobs) book_->cancel(id, client->caller());
  for (const std::string& id : client->gets) supervisor_->cancel(id);
  client->image_work.clear();
}

// A client that stalls only slows its own uid or principal down. But those may have other clients, so one that holds
// them back for long is dropped.
void Server::drop_stalled_clients() {
  const auto is_held_back = [this](const std::string& principal) { return book_->holds().is_held_back(principal); };
  for (const auto& [number, client] : connections_) {
    const bool holds_jobs_back =
        client->stalled_for() >= longest_stall && std::ranges::any_of(client->owed_for, is_held_back);
    if (!holds_jobs_back && client->in_the_way_for() < longest_stall) continue;
    log_({{"event", "client_dropped"}, {"uid", client->caller().uid}, {"pid", client->caller().pid}});
    client->close();
  }
  stall_check_ = loop_.after(std::chrono::seconds(5), [this] { drop_stalled_clients(); });
}

void Server::heard(const AuditEvent& event) {
  events_[event.event] += event.calls;
  if (!event.verdict.empty()) ++verdicts_[event.verdict];
  if (lock_) log_(to_json(event));
}

json::object Server::stats() const {
  return {{"uptime_seconds", std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - started_).count()},
          {"concurrency", options_.supervisor.concurrency},
          {"queued", supervisor_->queued()},
          {"running", supervisor_->running()},
          {"open_sandboxes", supervisor_->open_sandboxes()},
          {"ready_sandboxes", supervisor_->ready_sandboxes()},
          {"connections", connections_.size()},
          {"draining", intake_->closed() ? 1 : 0},
          {"events", json::value_from(events_)},
          {"verdicts", json::value_from(verdicts_)}};
}

}  // namespace entomb
