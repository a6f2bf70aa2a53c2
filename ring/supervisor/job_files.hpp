#pragma once

#include "core/job/lifecycle.hpp"
#include "ring/loop/lifeline.hpp"
#include "ring/supervisor/services.hpp"
#include "sandbox/supervisor/specs/sources.hpp"

namespace entomb {

// A job's files on the way in and on the way out: its checkout, mount sources and scratch folder, then its patch and
// what it collects.
class JobFiles {
 public:
  using Found = Result<Sources, Lifecycle::Failed>;

  // What is learnt goes into `result`.
  JobFiles(JobServices& services, std::shared_ptr<const Request> request, Permit permit, JobResult& result);
  ~JobFiles() { abandon(); }

  // Both may call `done` before they return.
  void find(SandboxSpec seed, std::function<void(Found)> done);
  // Also removes the scratch folder. A job that was `cancelled` still gives up its files, but only to a short search.
  void collect(std::shared_ptr<const SandboxFiles> remains, bool cancelled, std::function<void()> done);

  // Ends the work on the workers. The `done` of collect() still follows.
  void stop();
  // As stop(), but no `done` is called after this.
  void abandon();

  [[nodiscard]] const FileAccess& file_access() const { return file_access_; }
  [[nodiscard]] bool wants_remains() const { return request_->diff || !request_->collect.empty(); }
  // From the fds of init's last report.
  [[nodiscard]] std::shared_ptr<const SandboxFiles> adopt_remains(Fd mounts, Fd workspace, Fd home);

 private:
  void find_sources_of(SandboxSpec seed, std::function<void(Found)> done);
  void store(std::shared_ptr<const SandboxFiles> patch);
  void warn(std::vector<std::string> warnings);

  JobServices& services_;
  std::shared_ptr<const Request> request_;
  JobResult& result_;
  Permit permit_;
  std::stop_source stop_;
  FileAccess file_access_;
  // What collect() was given, until it goes to a worker.
  struct Collection {
    std::shared_ptr<const SandboxFiles> remains;
    bool cancelled;
    std::function<void()> done;
  };
  std::optional<Collection> collection_;
  std::shared_ptr<const TemporaryFolder> scratch_;
  std::shared_ptr<void> ticket_;
  Lifeline lifeline_;
};

}  // namespace entomb
