#pragma once

#include "core/job/sandbox_lifecycle.hpp"
#include "ring/proxy/proxy.hpp"
#include "ring/supervisor/partner/partnership.hpp"
#include "ring/supervisor/sandboxes/open_sandbox.hpp"
#include "sandbox/image/job_trees.hpp"

namespace entomb {

// One sandbox, from the queue to its result. It tells its lifecycle what happens, and carries out the actions. A job is
// a sandbox whose main command is the user's. An open sandbox has further commands.
class Sandbox {
 public:
  struct Listener {
    std::function<void()> on_open;
    std::function<void()> on_finished;  // It holds nothing any more. It must not be destroyed from there.
  };

  Sandbox(JobServices& services, Submission submission, JobHooks hooks, Listener listener);
  Sandbox(const Sandbox&) = delete;

  void admit();
  void cancel();
  // For an open sandbox. One that is not yet open is cancelled.
  void close(const std::string& save);
  void close_when_idle();
  void hold_back(bool held) {
    if (open_) open_->hold_back(held);
  }
  // Once it has finished.
  void deliver();

  // Starts a further command, or refuses it.
  void run(Command& command, std::function<void()> on_finished);
  Command& main() { return main_; }
  [[nodiscard]] bool is_job() const { return !spec_.open; }
  // The number of its cgroups, once it has been built.
  [[nodiscard]] uint64_t group() const { return built_.group; }

 private:
  void handle(SandboxLifecycle::Event event);
  void perform(SandboxLifecycle::Action action);
  void step_done() { handle(SandboxLifecycle::Event::step_done); }
  [[nodiscard]] const Request& request() const { return main_.request(); }

  // Before the main command: sandbox_setup.cpp.
  Result<> check_host();
  void check_out();
  void find_sources();
  void pull_image();
  void note_fetch(std::vector<NetworkUse> network);
  void warm_up();
  void build();
  void run_main();

  void take_report(const wire::Report& report, PassedFds& fds);
  void take_last_report(const wire::Report& report, PassedFds& fds);
  void note_open();
  void note_idle();
  void note_vanished();
  void note_main_finished();

  // After it: sandbox_collecting.cpp.
  void await_partner();
  void diff();
  void store();
  void finish();

  // Before finish(), for one that has ended well: sandbox_publishing.cpp.
  void note_mounts();
  [[nodiscard]] size_t number_of_mount(const std::string& field) const;
  [[nodiscard]] bool has_exited_zero();
  [[nodiscard]] bool keeps_its_caches();
  [[nodiscard]] Result<> may_store(TreeStore::Kind kind, const std::string& name) const;
  void publish();
  [[nodiscard]] Result<TreeRecipe> recipe_for_image();
  void save_image();
  void take_saved(const std::string& name, Result<Trees::Stored> outcome);
  void publish_caches();
  void take_published(const Result<Trees::Stored>& outcome);
  void tell_of_stopped_services(std::string_view stored);
  void tell_of_unpublished();

  JobServices& services_;
  Listener listener_;
  SandboxSpec spec_;
  Command main_;
  SandboxLifecycle lifecycle_;
  EventQueue<SandboxLifecycle> events_;
  JobTrees trees_;
  std::vector<std::string> mount_fields_;  // Of its spec's attachments, which it may have dropped.
  std::string save_;                       // Until it has been saved.
  size_t next_cache_ = 0;                  // To be published.
  MissingControls missing_;                // Only if there are any.
  std::shared_ptr<const TemporaryFolder> scratch_;
  std::shared_ptr<const SandboxFiles> files_;
  std::shared_ptr<const SandboxFiles> handed_over_;  // The same, of a helper or a partner, until it is delivered.
  std::shared_ptr<const SandboxFiles> patch_;
  BuiltSandbox built_;
  InitLink init_;
  std::unique_ptr<Proxy> proxy_;
  std::unique_ptr<OpenSandbox> open_;
  std::unique_ptr<Partnership> partnership_;
  bool has_last_report_ = false;
  bool can_be_renewed_ = false;
  bool closing_when_idle_ = false;
  bool was_idle_ = false;
  bool was_drained_ = false;
  Pending wrap_up_;
  Ticket step_;
};

}  // namespace entomb
