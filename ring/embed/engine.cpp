#include "ring/embed/engine.hpp"

#include <sys/eventfd.h>

#include <future>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/store/adopt.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb {

class Engine::Thread {
 public:
  using Task = std::function<void(Supervisor&)>;

  Result<> start(const SupervisorOptions& options) {
    if (!wake_ || !results_ready_) return os_error("cannot make an eventfd");
    std::promise<Result<>> started;
    auto outcome = started.get_future();
    ENTOMB_LET(thread_, start_quiet_thread([this, options, &started] { serve(options, std::move(started)); }));
    return outcome.get();
  }

  ~Thread() {
    if (!thread_.joinable()) return;
    post([this](Supervisor&) { closing_ = true; });
    thread_.join();
  }

  void post(Task task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    ::eventfd_write(wake_.get(), 1);
  }

  // Validates and hashes on the caller's thread.
  std::string submit(Request request, const std::function<void(JobResult)>& on_result) {
    resolve_paths(request);
    JobResult refused =
        refusal(request, make_error(ErrorCode::invalid_request, "key: needs a server, which keeps records"));
    auto submission =
        request.key.empty() ? Submission::make(std::move(request), secret_) : refused.error.value_or(Error());
    std::string id = submission ? submission.value().identity.id : refused.id;
    if (submission) {
      post([shared = std::make_shared<Submission>(std::move(submission.value())), on_result](Supervisor& supervisor) {
        supervisor.submit(std::move(*shared), {on_result});
      });
    } else {
      refused.error = submission.error();
      on_result(std::move(refused));
    }
    return id;
  }

  void add_result(JobResult result) {
    const std::lock_guard lock(mutex_);
    results_.push_back(std::move(result));
    ::eventfd_write(results_ready_.get(), 1);
  }

  std::vector<JobResult> take_results() { return take(results_ready_, results_); }
  [[nodiscard]] int fd() const { return results_ready_.get(); }
  Quarantine& store() { return *store_; }

 private:
  template <class T>
  std::vector<T> take(const Fd& alarm, std::vector<T>& items) {
    const std::lock_guard lock(mutex_);
    eventfd_t count = 0;
    ::eventfd_read(alarm.get(), &count);
    return std::exchange(items, {});
  }

  void serve(const SupervisorOptions& options, std::promise<Result<>> started) {
    const auto loop = Loop::create();
    if (!loop) return started.set_value(loop.error());
    const auto supervisor = Supervisor::create(*loop.value(), options);
    if (!supervisor) return started.set_value(supervisor.error());
    store_ = &supervisor.value()->store();
    started.set_value(success());
    while (!closing_) {
      const Pending woken = loop.value()->when_readable(wake_.get(), [] {});
      loop.value()->run_until([&] { return !woken; });
      for (const Task& task : take(wake_, tasks_)) task(*supervisor.value());
    }
  }

  const std::string secret_ = random_hex(32);
  const Fd wake_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  const Fd results_ready_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::vector<Task> tasks_;
  std::vector<JobResult> results_;
  Quarantine* store_ = nullptr;
  bool closing_ = false;
  std::thread thread_;
};

Engine::Engine(std::unique_ptr<Thread> thread) : thread_(std::move(thread)) {}
Engine::~Engine() = default;

Result<std::unique_ptr<Engine>> Engine::create(const SupervisorOptions& options) {
  if (options.concurrency == 0) return make_error(ErrorCode::usage, "concurrency must be above 0");
  auto thread = std::make_unique<Thread>();
  ENTOMB_TRY(thread->start(options));
  return std::unique_ptr<Engine>(new Engine(std::move(thread)));
}

JobResult Engine::run(Request request) {
  const auto result = std::make_shared<std::promise<JobResult>>();
  auto future = result->get_future();
  thread_->submit(std::move(request), [result](JobResult ended) { result->set_value(std::move(ended)); });
  return future.get();
}

std::string Engine::submit(Request request) {
  return thread_->submit(std::move(request),
                         [&thread = *thread_](JobResult result) { thread.add_result(std::move(result)); });
}

void Engine::cancel(const std::string& id) {
  thread_->post([id](Supervisor& supervisor) { supervisor.cancel(id); });
}

int Engine::fd() const { return thread_->fd(); }
std::vector<JobResult> Engine::take_results() { return thread_->take_results(); }

Result<> Engine::adopt(const std::string& id, const std::string& folder, bool overwrite) {
  ENTOMB_TRY(entomb::adopt(thread_->store(), id, {}, {folder, overwrite}));
  return success();
}

Result<> Engine::discard(const std::string& id) { return thread_->store().discard(id); }

}  // namespace entomb
