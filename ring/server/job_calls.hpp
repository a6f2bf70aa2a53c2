#pragma once

#include "ring/server/call.hpp"
#include "ring/server/job_book.hpp"

namespace entomb {

// Answers calls with a job's state, output and result. Each `job` must be what the book has just given.
class JobCalls {
 public:
  JobCalls(Supervisor& supervisor, JobBook& book) : supervisor_(supervisor), book_(book) {}

  void observe(const CallPtr& call, const JobRecord& job);
  void wait(const CallPtr& call, const JobRecord& job);
  // Sends the output from now on, and then the result. A job that `waits` for the client loses none of it.
  void stream(const CallPtr& call, const JobRecord& job, bool waits);
  // Sends the output that is kept so far. Then it streams, with `follow`, or else observes.
  void logs(const CallPtr& call, const JobRecord& job, bool follow);

 private:
  void answer_with_result(Call& call, const JobRecord& job, bool with_state);
  void await_end(const CallPtr& call, const JobRecord& job, std::function<void(Stream, std::string_view)> on_output);

  Supervisor& supervisor_;
  JobBook& book_;
};

}  // namespace entomb
