#pragma once

#include "ring/server/intake.hpp"

namespace entomb {

// The calls on a job's quarantined files: read, adopt and discard.
//
// A full disk must not trap files in quarantine, since taking them out is how room is made. So there the log gets the
// event at once, and the records get it when there is room.
class FileCalls {
 public:
  FileCalls(Supervisor& supervisor, JobBook& book, Intake& intake)
      : supervisor_(supervisor), book_(book), intake_(intake) {}

  void read(const CallPtr& call, const Authority& authority, const JobRecord& job, const std::string& artifact,
            uint64_t offset);
  void adopt(const CallPtr& call, const Authority& authority, const JobRecord& job);
  void discard(const CallPtr& call, const JobRecord& job);

 private:
  // Calls `then` if the principal may still have this job's files, and otherwise refuses the call.
  void if_allowed(const CallPtr& call, const Authority& authority, const JobRecord& job, std::function<void()> then);
  void settle(const CallPtr& call, const JobRecord& job, ArtifactState state);
  [[nodiscard]] bool may_pass(const Result<>& outcome) const;

  Supervisor& supervisor_;
  JobBook& book_;
  Intake& intake_;
};

}  // namespace entomb
