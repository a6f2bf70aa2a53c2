#pragma once

#include "cli/job/executor.hpp"
#include "cli/measure/contestants.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb::cli {

// Runs one contestant, again and again: as jobs or, if it has a setup or a preparation, as commands of an open sandbox.
class Track {
 public:
  Track(Loop& loop, Supervisor& supervisor, Contestant contestant)
      : loop_(loop), supervisor_(supervisor), contestant_(std::move(contestant)) {}

  Result<> read(const Arguments& arguments);
  // A run that could not start is an error, since every run would end so.
  Result<JobResult> run_once();
  // Ends its sandbox, if one is open. As with a job, nothing is saved or cached after a run has failed.
  Result<> close();

 private:
  using End = std::shared_ptr<std::optional<JobResult>>;

  Result<End> submit(Request request, RequestKind kind, std::function<void()> on_start = {});
  Result<JobResult> run(Request request, RequestKind kind);
  Result<> run_untimed(std::string_view flag, const std::string& command);
  Result<> open();

  Loop& loop_;
  Supervisor& supervisor_;
  Contestant contestant_;
  TypedRequest job_;
  std::string sandbox_;  // Its id, while one is open.
  End sandboxs_end_;
  bool has_failed_ = false;  // In that sandbox.
};

}  // namespace entomb::cli
