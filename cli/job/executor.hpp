#pragma once

#include "cli/arguments.hpp"
#include "core/job/request_fields.hpp"
#include "core/store/adopt.hpp"
#include "core/text/json.hpp"
#include "ring/loop/workers.hpp"
#include "ring/supervisor/submission.hpp"

namespace entomb::cli {

// A request as the user gave it.
struct TypedRequest : GivenRequest {
  json::object fields;
  RequestKind kind = RequestKind::job;
  std::vector<std::string> retry;  // As in Submission.

  // Reads `fields` into `request`, and makes its paths absolute. None may pass through a project's link.
  Result<> read();
  // For a server: the fields that were given, with absolute paths, and no defaults that its policy would judge.
  // `standard_input`, unless it is -1, is read to its end and goes inline.
  [[nodiscard]] Result<json::object> for_server(int standard_input) const;
};

// Where `run` and `batch` send their jobs: an embedded supervisor, or a server.
class Executor {
 public:
  struct Prepared {
    Request request;        // At least its key, principal and labels.
    Submission submission;  // For an embedded supervisor.
    std::string params;     // For a server.
    Fd standard_input;      // To be streamed to a server.
  };

  // `single`: there will be one job at a time, whose output may be streamed.
  static Result<std::unique_ptr<Executor>> create(Loop& loop, const Arguments& arguments, bool single);
  virtual ~Executor() = default;

  // Any thread may call this. `standard_input`, if open, is the job's.
  [[nodiscard]] virtual Result<Prepared> prepare(const TypedRequest& given, bool stream, Fd standard_input) const = 0;
  // Exactly one result follows. Of the hooks, on_result and on_output are used.
  virtual void submit(Prepared prepared, JobHooks hooks) = 0;
  virtual void cancel_all() = 0;
  // For the single job.
  virtual void regulate_output(Stream stream, bool paused, bool unwanted) = 0;
  virtual void resize(TerminalSize size) = 0;
  // May turn the loop.
  virtual Result<> adopt(JobResult& result, const Destination& to) = 0;

  // How many jobs are worth submitting at once. A recorded job that is only queued would be lost in a crash.
  [[nodiscard]] virtual size_t window() const = 0;
  // What to add to "entomb adopt ID" to reach these jobs' files.
  [[nodiscard]] static std::string address(const Arguments& arguments);
};

Result<std::unique_ptr<Executor>> make_embedded_executor(Loop& loop, const Arguments& arguments, bool single);
Result<std::unique_ptr<Executor>> make_server_executor(Loop& loop, const Arguments& arguments, bool single);

// The request of `run`, `submit`, `open` or `exec`, from --request, the flags and the operands. On an error, it holds
// what could be read.
Result<> read_job(const Arguments& arguments, TypedRequest& given);

}  // namespace entomb::cli
