#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/job/activity.hpp"
#include "core/job/build_request.hpp"
#include "core/job/job_result.hpp"
#include "ring/supervisor/options.hpp"

namespace entomb {

// Entomb inside another program. It runs on threads of its own with every signal blocked, installs no handler, and
// waits only for its own one child process. Any thread may call any method.
class Engine {
 public:
  static Result<std::unique_ptr<Engine>> create(const SupervisorOptions& options);
  Engine(const Engine&) = delete;
  // Kills the jobs that are left, and returns once nothing remains of them. No call may be under way.
  ~Engine();

  // Blocks until the job's result. A bad request gives a `refused` one.
  JobResult run(Request request);

  // Returns the job's id at once. Its result comes from take_results().
  std::string submit(Request request);
  void cancel(const std::string& id);
  // For the host's own poll, epoll or select: readable while results wait.
  [[nodiscard]] int fd() const;
  // Never blocks.
  std::vector<JobResult> take_results();
  // Blocks for a moment. What each job, sandbox and command is doing now, the oldest first.
  std::vector<Activity> activity();

  // These block. They need SupervisorOptions::store to name a state folder, as collecting does.
  Result<> adopt(const std::string& id, const std::string& folder, bool overwrite = false);
  Result<> discard(const std::string& id);

  // Blocks until a sandbox is open, and returns its id. It ends after `wall` at the latest. The request has no argv;
  // its env, cwd and limits are the defaults of its commands. Close every sandbox, even one that has ended by itself.
  Result<std::string> open(Request request = {}, Duration wall = usual_sandbox_wall);
  // Like run() and submit(). A field that is left at its default is the sandbox's. `standard_input`, unless it is -1,
  // is duplicated and streamed to the command.
  JobResult exec(const std::string& sandbox, Request command, int standard_input = -1);
  std::string launch(const std::string& sandbox, Request command, int standard_input = -1);
  // These block. A path in the sandbox may be relative to the workspace, or begin with ~/. What is written belongs
  // to `user`, or else to the sandbox's.
  Result<> write(const std::string& sandbox, const std::string& path, std::string_view bytes,
                 const std::string& user = {});
  Result<std::string> read(const std::string& sandbox, const std::string& path);
  // These stream a file or a folder, as `entomb put` and `entomb get --to` do, and return the names that were left out.
  Result<std::vector<std::string>> put(const std::string& sandbox, const std::string& host_path,
                                       const std::optional<std::string>& to = {}, const std::string& user = {});
  Result<std::vector<std::string>> get(const std::string& sandbox, const std::string& path,
                                       const std::string& host_folder, bool overwrite = false);
  // These two block while its files are stored, and it goes on. They return the image's digest, and the copy's id.
  Result<std::string> snapshot(const std::string& sandbox, const std::string& name);
  Result<std::string> fork(const std::string& sandbox);
  // Replaces its rules, and resets the connections that they forbid. With none, it is cut off.
  Result<> set_network(const std::string& sandbox, const std::vector<std::string>& allow);
  // Returns the port of 127.0.0.1 that leads to the sandbox's `port`, until it is stopped or the sandbox ends.
  Result<uint16_t> forward(const std::string& sandbox, uint16_t port, uint16_t local_port = 0);
  void stop_forwarding(const std::string& sandbox, uint16_t local_port);
  // Blocks until nothing is left of it. Its result has the collected files. With a name, it is saved as an image first.
  // If that fails, the result is `refused` and the sandbox stays open.
  JobResult close(const std::string& sandbox);
  JobResult close(const std::string& sandbox, const std::string& save);

  // These block, and are as the commands of `entomb image`. The first takes a request's `image` and its like, and
  // returns the digest. The second returns JSON, and the third writes an archive to the fd.
  Result<std::string> pull(Request source, const std::string& name);
  Result<std::string> inspect_image(const std::string& name, const std::string& principal = {});
  Result<> export_image(const std::string& name, int fd, const std::string& principal = {});
  Result<Size> prune_images();
  // Blocks, as `entomb build` does. The callbacks run on Entomb's own thread, so they must not block or call the
  // engine.
  Result<BuiltImage> build(BuildRequest request, std::function<void(const BuildEvent&)> on_step = {},
                           std::function<void(Stream, std::string_view)> on_output = {});

 private:
  class Thread;
  explicit Engine(std::unique_ptr<Thread> thread);
  std::unique_ptr<Thread> thread_;
};

}  // namespace entomb
