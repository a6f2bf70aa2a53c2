#pragma once

#include "ring/server/intake.hpp"

namespace entomb {

json::object summary_of(const JobRecord& job, bool is_new);

// Answers calls with a job's state, output and result. Each `job` must be what the book has just given.
class JobCalls {
 public:
  JobCalls(Supervisor& supervisor, JobBook& book) : supervisor_(supervisor), book_(book) {}

  // Answers the call that submitted a job or a command: at once, or if it is to `wait`, with the result.
  void answer_submission(const CallPtr& call, const Message::Params& params, const Intake::Accepted& accepted,
                         bool wait);
  void write_stdin(const CallPtr& call, const JobRecord& job, std::string bytes, bool is_end);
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
