#pragma once

#include <list>

#include "core/job/transcript.hpp"
#include "ring/supervisor/commands/command.hpp"
#include "ring/supervisor/partner/relay.hpp"

namespace entomb {

// A job's partner, and the pipes between the two. It must last until await() has called back.
class Partnership {
 public:
  Partnership(JobServices& services, Command& job) : services_(services), job_(job) {}
  Partnership(const Partnership&) = delete;

  Result<> start();
  void cancel();
  // Once the job's command has finished. Calls `done` when the job's result has the partner's, which may be at once.
  void await(std::function<void()> done);
  // What is left of a partner that has files to collect.
  std::shared_ptr<const SandboxFiles> take_files() { return std::move(files_); }

 private:
  Result<> connect(Fd& writer, Fd& reader, Transcript::Speaker speaker);
  void note_partner_gone();
  void conclude();

  JobServices& services_;
  Command& job_;
  std::string partner_id_;  // Empty unless it was started.
  bool was_cancelled_ = false;
  bool was_stopped_for_partner_ = false;
  Pending end_of_grace_;
  std::optional<Transcript> transcript_;
  std::list<Relay> relays_;
  Clock::time_point partner_ended_at_;
  std::shared_ptr<JobResult> result_;
  std::shared_ptr<const SandboxFiles> files_;
  std::function<void()> done_;
};

}  // namespace entomb
