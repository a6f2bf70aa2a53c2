#pragma once

#include <unordered_map>

#include "ring/supervisor/budget.hpp"
#include "ring/supervisor/memory_guard.hpp"
#include "ring/supervisor/options.hpp"
#include "ring/supervisor/sandboxes/sandbox.hpp"

namespace entomb {

// Runs jobs on a loop: the one execution path. Use it only on the loop's thread. Destroying it kills the jobs that are
// left, without results, and blocks until nothing remains of them. SIGPIPE must be blocked or ignored on that thread.
class Supervisor final : Helpers {
 public:
  // `lock` is held open until the last process of the last job is dead, even if the supervisor is killed.
  static Result<std::unique_ptr<Supervisor>> create(Loop& loop, const SupervisorOptions& options, Fd lock = {});
  // What the simulation replaces.
  struct Platform {
    JobIdentity identity;
    LauncherStarter start_launcher;
    std::function<Result<std::unique_ptr<Workers>>(Loop&, size_t most_threads)> make_workers = Workers::create;
  };
  static Result<std::unique_ptr<Supervisor>> create(Loop& loop, const SupervisorOptions& options, Platform platform);
  Supervisor(const Supervisor&) = delete;
  ~Supervisor();

  // A job, an open sandbox or a command for one. Exactly one result follows, in a later turn of the loop. A sandbox
  // takes one of the places for jobs only until it is open, and its commands take none. The helpers that work for it
  // after that queue for places of their own.
  void submit(Submission submission, JobHooks hooks);
  // These run as commands of an open sandbox, and return the id that the calls below take. `done` is called once, in a
  // later turn of the loop. The paths must have been checked.
  using Transferred = std::function<void(Result<>)>;
  struct Reach {
    bool is_confined = false;  // It goes only as far as inputs and `collect` do.
    std::string user;          // If it is empty, a put is the sandbox's user, and a get may read any file.
  };
  std::string put(const std::string& sandbox, std::vector<FilePiece> pieces, Transferred done, const Reach& reach);
  std::string get(const std::string& sandbox, const std::string& path, std::function<void(FilePiece)> on_piece,
                  Transferred done, const Reach& reach);
  // Stores an open sandbox's files as an image, whose name must have been checked. Without a name, the copy is for a
  // fork: a sandbox that is submitted with it as its `origin`. `done` may be called at once.
  void snapshot(const std::string& sandbox, const std::string& name, Copied done);

  // Replaces an open sandbox's rules, which must have been checked, and resets the connections that they forbid.
  Result<> set_rules(const std::string& sandbox, const std::vector<std::string>& allow);
  // Returns the port of 127.0.0.1 that leads to the sandbox's, until it is stopped or the sandbox ends.
  Result<uint16_t> forward(const std::string& sandbox, ForwardOrder order);
  void stop_forwarding(const std::string& sandbox, uint16_t local_port);

  // For a command that has ended, this kills its background processes.
  void cancel(const std::string& id) override;
  [[nodiscard]] bool has_background(const std::string& id) const { return services_->background.contains(id); }
  // These do nothing to what has finished.
  void cancel_all();
  // If it has a name to be saved as, which must have been checked, that is done first. `decided` is told whether the
  // sandbox is now closing. After an error it is still open, unless the code is `sandbox_closed`.
  void close(const std::string& sandbox, const std::string& save = {},
             const std::function<void(Result<>)>& decided = {});
  // Cancels each open sandbox as soon as no command is left in it.
  void close_all_when_idle();
  // `written` is called once, unless this fails. It may be called at once.
  Result<> write_stdin(const std::string& id, std::string bytes, bool is_end, StdinFeed::Written written);
  // `size` must be valid.
  Result<> resize(const std::string& id, TerminalSize size);
  void pause_output(const std::string& id, Stream stream, bool paused);
  void close_output(const std::string& id, Stream stream);
  // While a share is held back, its jobs and commands wait.
  void hold_back(const std::string& share, bool held);
  // What a running job has printed so far, as its result would keep it.
  [[nodiscard]] Output output_so_far(const std::string& id, Stream stream);
  // Of both streams together: how much that would copy at most now, and ever.
  struct KeptBytes {
    uint64_t now = 0;
    uint64_t most = 0;
  };
  [[nodiscard]] KeptBytes kept_bytes(const std::string& id);

  // Of all that were submitted and have not finished, without helpers and partners.
  [[nodiscard]] std::vector<std::string> live_ids() const;
  // Calls `done` in a later turn of the loop, with those of the jobs, sandboxes and commands that have not finished. An
  // init that is too busy to answer within a moment is not waited for, and its figures are then its last.
  Ticket look_at(std::vector<std::string> ids, std::function<void(std::vector<Activity>)> done);

  // `count` is given the result of each helper, even of one that nobody waits for any more. It may be empty.
  void count_helpers_with(std::function<void(const JobResult&)> count) { count_helper_ = std::move(count); }

  [[nodiscard]] size_t queued() const { return queue_.size(); }
  [[nodiscard]] size_t running() const { return whole_.jobs - free_.jobs; }
  // With those that are still being opened.
  [[nodiscard]] size_t open_sandboxes() const { return open_sandboxes_; }
  [[nodiscard]] size_t ready_sandboxes() const { return pool_->ready(); }
  Loop& loop() { return loop_; }
  Workers& workers() { return *workers_; }
  Quarantine& store() { return store_; }
  Trees& trees() { return trees_.value(); }
  // Not even a helper is left.
  [[nodiscard]] bool is_idle() const { return entries_.empty() && finished_.empty(); }

 private:
  // Has a sandbox, or a further command of one, or else only wants a place.
  struct Entry {
    std::unique_ptr<Sandbox> sandbox;
    std::unique_ptr<Command> command;
    std::function<void()> on_place;
    std::string sandbox_of_command;
    std::string share;
    Budget needs;
    Budget taken;
    size_t fds_while_open = 0;
    std::optional<JobQueue<Entry*>::Place> place;  // Only while it waits for a place, or holds one.
    bool is_helper = false;
  };

  Supervisor(Loop& loop, const JobIdentity& identity, const StoreOptions& store, LauncherStarter starter)
      : loop_(loop),
        store_(store),
        tree_store_(store, {identity.uid, identity.gid}),
        launcher_(loop, identity, std::move(starter)) {}
  // A submission that is refused still needs a plan, to get its result in the usual way.
  static std::pair<Plan, Result<>> plan_for(const Submission& submission);
  Entry& add(const std::string& id);
  Entry& add_sandbox(Submission submission, Plan plan, JobHooks hooks);
  void add_command(Submission submission, JobHooks hooks, CommandSpec spec);
  std::string transfer(const std::string& sandbox, std::vector<std::string> argv, CommandSpec spec, const Reach& reach,
                       JobHooks hooks);
  [[nodiscard]] Result<> check_needs(const Entry& entry, const Request& request) const;
  Sandbox* find_sandbox(const std::string& id);
  Command* find_command(const std::string& id);
  void admit();
  void note_start(Entry& entry);
  Result<> admit_command(Entry& entry, const Permit& permit);
  std::optional<Ticket> lend_fds(const std::string& principal, size_t count);
  void leave_queue(Entry& entry);
  void finished(const std::string& id);
  void deliver_soon();
  void deliver();

  // For helpers and partners: supervisor_helpers.cpp.
  Ticket start(HelperJob job, const Permit& permit, Receiver receiver) override;
  Ticket take_place(const Share& share, std::function<void()> on_place) override;
  void start_unqueued(Submission submission, JobHooks hooks) override;
  void queue_helper(Submission submission, JobHooks hooks, const Share& share);
  void wait_for_place(Entry& entry, const Share& share, size_t fds);
  Entry* add_helper(Submission submission, JobHooks hooks);
  [[nodiscard]] bool has_memory_for_helper() const;

  // For look_at(): supervisor_activity.cpp.
  struct Look;
  Sandbox* sandbox_around(const std::string& id);
  void await_figures(Look& look, Duration pause);

  // For the memory guard: supervisor_memory.cpp.
  void guard_memory();
  [[nodiscard]] MemoryGuard::Holders memory_holders() const;
  void lose(const std::string& id, const Error& why);

  Loop& loop_;
  Quarantine store_;
  TreeStore tree_store_;
  std::unique_ptr<Workers> workers_;
  LauncherLink launcher_;
  std::optional<Pool> pool_;
  std::optional<Checkouts> checkouts_;
  std::optional<Templates> templates_;
  std::optional<Trees> trees_;
  std::optional<DiskGuard> disk_guard_;
  std::optional<Volumes> volumes_;
  std::optional<JobServices> services_;
  std::optional<MemoryGuard> memory_guard_;
  Budget whole_;
  Budget free_;
  std::map<std::string, Budget> taken_by_commands_;  // By principal.
  std::map<std::string, size_t> lent_fds_;           // Likewise.
  size_t fds_of_open_sandboxes_ = 0;
  size_t open_sandboxes_ = 0;
  bool closing_ = false;
  bool closing_when_idle_ = false;
  std::unordered_map<std::string, Entry> entries_;  // By id.
  JobQueue<Entry*> queue_;
  std::deque<Entry> finished_;
  std::function<void(const JobResult&)> count_helper_;
  Pending delivery_;
};

}  // namespace entomb
