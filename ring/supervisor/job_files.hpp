#pragma once

#include "core/job/lifecycle.hpp"
#include "ring/loop/lifeline.hpp"
#include "ring/supervisor/services.hpp"
#include "sandbox/host/sources.hpp"

namespace entomb {

// A job's files on the way in and on the way out: its checkout, mount sources and scratch folder, then its patch and
// what it collects.
class JobFiles {
 public:
  using Found = Result<Sources, Lifecycle::Failed>;

  // What is learnt goes into `result`.
  JobFiles(JobServices& services, std::shared_ptr<const Request> request, HostAccess access, JobResult& result);

  // Both may call `done` before they return.
  void find(Blueprint seed, std::function<void(Found)> done);
  // Also removes the scratch folder.
  void collect(std::shared_ptr<const Remains> remains, std::function<void()> done);

  // No `done` is called after this.
  void abandon();

  [[nodiscard]] const Origins& origins() const { return origins_; }
  [[nodiscard]] bool wants_remains() const { return request_->diff || !request_->collect.empty(); }
  // From the fds of init's last report.
  [[nodiscard]] std::shared_ptr<const Remains> adopt_remains(Fd mounts, Fd workspace, Fd home);

 private:
  void find_sources_of(Blueprint seed, std::function<void(Found)> done);
  void store(std::shared_ptr<const Remains> remains, std::shared_ptr<const Remains> patch, std::function<void()> done);
  void warn(std::vector<std::string> warnings);

  JobServices& services_;
  std::shared_ptr<const Request> request_;
  JobResult& result_;
  Origins origins_;
  std::shared_ptr<const TemporaryFolder> scratch_;
  std::shared_ptr<void> ticket_;
  Lifeline lifeline_;
};

}  // namespace entomb
