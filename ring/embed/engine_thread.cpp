#include "ring/embed/engine_thread.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<> Engine::Thread::start(const SupervisorOptions& options) {
  if (!wake_ || !results_ready_) return os_error("cannot make an eventfd");
  std::promise<Result<>> started;
  auto outcome = started.get_future();
  ENTOMB_LET(thread_, start_quiet_thread([this, options, &started] { serve(options, std::move(started)); }));
  return outcome.get();
}

Engine::Thread::~Thread() {
  if (!thread_.joinable()) return;
  post([this](Supervisor&) { closing_ = true; });
  thread_.join();
}

void Engine::Thread::post(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  ::eventfd_write(wake_.get(), 1);
}

void Engine::Thread::add_result(JobResult result) {
  const std::lock_guard lock(mutex_);
  results_.push_back(std::move(result));
  ::eventfd_write(results_ready_.get(), 1);
}

void Engine::Thread::serve(const SupervisorOptions& options, std::promise<Result<>> started) {
  const auto loop = Loop::create();
  if (!loop) return started.set_value(loop.error());
  const auto supervisor = Supervisor::create(*loop.value(), options);
  if (!supervisor) return started.set_value(supervisor.error());
  store_ = &supervisor.value()->store();
  tree_store_ = &supervisor.value()->trees().store();
  started.set_value(success());
  while (!closing_) {
    const Pending woken = loop.value()->when_readable(wake_.get(), [] {});
    loop.value()->run_until([&] { return !woken; });
    for (const Task& task : take(wake_, tasks_)) task(*supervisor.value());
  }
}

Result<Submission> Engine::Thread::make_submission(Request request, const Where& where) {
  if (!request.key.empty()) return invalid_field("key", "needs a server, which keeps records");
  resolve_paths(request);
  GivenRequest given = GivenRequest::from(std::move(request));
  ENTOMB_TRY(given.check_scope(where.kind));
  if (where.kind == RequestKind::command) {
    ENTOMB_LET(const auto sandbox, find(where.sandbox));
    given.request = given.over(sandbox->defaults);
  }
  ENTOMB_LET(Submission submission, Submission::make(std::move(given.request), secret_, where.kind));
  submission.sandbox = where.sandbox;
  submission.origin = where.origin;
  if (where.standard_input < 0) return submission;
  submission.standard_input.reset(::fcntl(where.standard_input, F_DUPFD_CLOEXEC, 3));
  if (!submission.standard_input) return os_error("cannot use it", errno, ErrorCode::input_failed).with_field("stdin");
  return submission;
}

std::string Engine::Thread::submit(Request request, const Where& where, JobHooks hooks) {
  JobResult refused = refusal(request, {});
  auto made = make_submission(std::move(request), where);
  if (!made) {
    refused.error = made.error();
    hooks.on_result(refused);
    return refused.id;
  }
  const auto submission = std::make_shared<Submission>(std::move(made.value()));
  std::string id = submission->identity.id;
  post([submission, hooks = std::move(hooks)](Supervisor& supervisor) {
    supervisor.submit(std::move(*submission), hooks);
  });
  return id;
}

JobResult Engine::Thread::run(Request request, const Where& where) {
  const auto result = std::make_shared<std::promise<JobResult>>();
  auto future = result->get_future();
  submit(std::move(request), where, {[result](JobResult ended) { result->set_value(std::move(ended)); }});
  return future.get();
}

std::string Engine::Thread::launch(Request request, const Where& where) {
  return submit(std::move(request), where, {[this](JobResult result) { add_result(std::move(result)); }});
}

void Engine::Thread::remember(const std::string& id, KnownSandbox sandbox) {
  const std::lock_guard lock(mutex_);
  sandboxes_[id] = std::make_shared<const KnownSandbox>(std::move(sandbox));
}

Result<std::shared_ptr<const Engine::Thread::KnownSandbox>> Engine::Thread::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = sandboxes_.find(id);
  if (found == sandboxes_.end()) return make_error(ErrorCode::sandbox_closed, "the sandbox {} is not open", quote(id));
  return found->second;
}

void Engine::Thread::forget(const std::string& id) {
  const std::lock_guard lock(mutex_);
  sandboxes_.erase(id);
}

}  // namespace entomb
