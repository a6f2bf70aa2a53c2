#pragma once

#include "ring/server/methods.hpp"

namespace entomb {

struct ServerOptions {
  SupervisorOptions supervisor;
  std::string socket;
  Fd owner;            // In place of `socket`: a private server has this one connection, and keeps no records on disk.
  std::string policy;  // A file, or empty.
  size_t most_queued = 10'000;
  size_t most_connections = 256;  // One uid gets half, and all whom the policy does not know a few.
};

// The control socket. The program must ignore SIGPIPE.
class Server {
 public:
  using Log = std::function<void(json::object line)>;

  static Result<std::unique_ptr<Server>> start(Loop& loop, ServerOptions options, Log log);
  ~Server();

  // A bad file leaves the old policy in force.
  void reload();
  // Takes no new jobs, and finishes once those it has are done.
  void drain();
  void cancel_all();
  [[nodiscard]] bool finished() const {
    return intake_->closed() && intake_->idle() && book_->idle() && !methods_->has_builds();
  }
  [[nodiscard]] bool flushed() const;
  // A private server's owner has closed its connection, or died.
  [[nodiscard]] bool abandoned() const { return !listener_ && connections_.empty(); }

 private:
  Server(Loop& loop, ServerOptions options, Log log)
      : loop_(loop), options_(std::move(options)), log_(std::move(log)) {}
  Result<> open_records();
  Result<> serve_owner();
  void accept();
  std::shared_ptr<Account> account_of(int64_t uid);
  void admit(Fd socket);
  [[nodiscard]] bool knows(int64_t uid) const;
  void receive(uint64_t number, std::string line);
  void dispatch(const std::shared_ptr<Connection>& client, const Message& message);
  void resume_streams(const Connection& client);
  void progressed(uint64_t number);
  void closed(uint64_t number);
  void drop_stalled_clients();
  void heard(const AuditEvent& event);
  [[nodiscard]] json::object stats() const;

  Loop& loop_;
  ServerOptions options_;
  Log log_;
  std::shared_ptr<const Policy> policy_;
  std::optional<StateLock> lock_;
  std::unique_ptr<Supervisor> supervisor_;
  std::unique_ptr<JobBook> book_;
  std::optional<Intake> intake_;
  std::optional<Methods> methods_;
  Fd listener_;
  std::map<int64_t, std::shared_ptr<Account>> accounts_;  // By uid.
  std::map<uint64_t, std::shared_ptr<Connection>> connections_;
  std::map<uint64_t, Pending> strangers_;  // Each has a moment to make one call and hear why not.
  uint64_t connection_count_ = 0;
  uint64_t reloads_ = 0;
  std::map<std::string, uint64_t> events_;
  std::map<std::string, uint64_t> verdicts_;
  Clock::time_point started_ = Clock::now();
  Fd owner_process_;
  Pending owner_death_;
  Pending accepting_;
  Pending stall_check_;
};

}  // namespace entomb
