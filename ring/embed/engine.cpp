#include "ring/embed/engine.hpp"

#include "core/base/format.hpp"
#include "core/store/adopt.hpp"
#include "ring/embed/engine_thread.hpp"

namespace entomb {

Engine::Engine(std::unique_ptr<Thread> thread) : thread_(std::move(thread)) {}
Engine::~Engine() = default;

Result<std::unique_ptr<Engine>> Engine::create(const SupervisorOptions& options) {
  if (options.concurrency == 0) return make_error(ErrorCode::usage, "concurrency must be above 0");
  auto thread = std::make_unique<Thread>();
  ENTOMB_TRY(thread->start(options));
  return std::unique_ptr<Engine>(new Engine(std::move(thread)));
}

JobResult Engine::run(Request request) { return thread_->run(std::move(request), {}); }

std::string Engine::submit(Request request) { return thread_->launch(std::move(request), {}); }

void Engine::cancel(const std::string& id) {
  thread_->post([id](Supervisor& supervisor) { supervisor.cancel(id); });
}

int Engine::fd() const { return thread_->fd(); }
std::vector<JobResult> Engine::take_results() { return thread_->take_results(); }

std::vector<Activity> Engine::activity() {
  auto all = thread_->await<std::vector<Activity>>([](Supervisor& supervisor, const auto& done) {
    const auto ticket = std::make_shared<Ticket>();
    *ticket = supervisor.look_at(supervisor.live_ids(), [ticket, done](std::vector<Activity> seen) {
      done(std::move(seen));
      ticket->reset();
    });
  });
  std::ranges::sort(all, std::greater(), &Activity::age);
  return all;
}

Result<> Engine::adopt(const std::string& id, const std::string& folder, bool overwrite) {
  ENTOMB_TRY(entomb::adopt(thread_->store(), id, {}, {folder, overwrite}));
  return success();
}

Result<> Engine::discard(const std::string& id) { return thread_->store().discard(id); }

}  // namespace entomb
