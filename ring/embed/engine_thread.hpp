#pragma once

#include <sys/eventfd.h>

#include <future>

#include "core/base/digest.hpp"
#include "ring/embed/engine.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb {

// The thread on which an Engine's supervisor runs, and what it shares with the callers' threads.
class Engine::Thread {
 public:
  using Task = std::function<void(Supervisor&)>;
  // What a request does not say.
  struct Where {
    RequestKind kind = RequestKind::job;
    std::string sandbox;
    int standard_input = -1;
    std::shared_ptr<const SandboxCopy> origin;  // Of a fork.
  };
  struct KnownSandbox {
    Request defaults;  // See defaults_for_commands().
    std::shared_future<JobResult> result;
    Request of_fork;
  };

  Result<> start(const SupervisorOptions& options);
  ~Thread();

  void post(Task task);
  // Calls `start` on the loop, and blocks until that has called its second argument.
  template <class Outcome>
  Outcome await(const std::function<void(Supervisor&, std::function<void(Outcome)>)>& start) {
    const auto outcome = std::make_shared<std::promise<Outcome>>();
    auto future = outcome->get_future();
    post([start, outcome](Supervisor& supervisor) {
      start(supervisor, [outcome](Outcome done) { outcome->set_value(std::move(done)); });
    });
    return future.get();
  }
  // Blocks until the sandbox is open. `defaults` are those of its commands.
  Result<std::string> open(Request request, Request defaults, std::shared_ptr<const SandboxCopy> origin = {});
  // These validate and hash on the caller's thread.
  std::string submit(Request request, const Where& where, JobHooks hooks);
  JobResult run(Request request, const Where& where);
  // Its result comes from take_results().
  std::string launch(Request request, const Where& where);

  std::vector<JobResult> take_results() { return take(results_ready_, results_); }
  [[nodiscard]] int fd() const { return results_ready_.get(); }
  Quarantine& store() { return *store_; }
  TreeStore& tree_store() { return *tree_store_; }

  void remember(const std::string& id, KnownSandbox sandbox);
  Result<std::shared_ptr<const KnownSandbox>> find(const std::string& id);
  void forget(const std::string& id);

 private:
  template <class T>
  std::vector<T> take(const Fd& alarm, std::vector<T>& items) {
    const std::lock_guard lock(mutex_);
    eventfd_t count = 0;
    ::eventfd_read(alarm.get(), &count);
    return std::exchange(items, {});
  }

  Result<Submission> make_submission(Request request, const Where& where);
  void add_result(JobResult result);
  void serve(const SupervisorOptions& options, std::promise<Result<>> started);

  const std::string secret_ = random_hex(32);
  const Fd wake_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  const Fd results_ready_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::vector<Task> tasks_;
  std::vector<JobResult> results_;
  std::map<std::string, std::shared_ptr<const KnownSandbox>> sandboxes_;
  TreeStore* tree_store_ = nullptr;
  Quarantine* store_ = nullptr;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace entomb
