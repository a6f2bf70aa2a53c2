#include "bench/rig.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "core/job/result_json.hpp"

namespace entomb::bench {

double Samples::time(const std::function<void()>& action) {
  const auto start = Clock::now();
  action();
  add(seconds(Clock::now() - start));
  return seconds_.back();
}

double Samples::percentile(double percent) const {
  auto sorted = seconds_;
  std::sort(sorted.begin(), sorted.end());
  return sorted.at(
      std::min(static_cast<size_t>(static_cast<double>(sorted.size()) * percent / 100), sorted.size() - 1));
}

Rig::Rig(const SupervisorOptions& options, rlim_t open_files)
    : loop_(must(Loop::create())), concurrency_(options.concurrency) {
  set_open_files(open_files);
  supervisor_ = must(Supervisor::create(*loop_, options));
}

std::string Rig::submit(const Request& request, Verdict expected) {
  ++unfinished_;
  const auto on_result = [this, expected](JobResult result) {
    if (result.verdict != expected || result.exit_code.value_or(0) != 0) give_up(json_line(to_json(result)));
    last_ = std::move(result);
    --unfinished_;
  };
  Submission submission = must(Submission::make(request, ""));
  std::string id = submission.identity.id;
  supervisor_->submit(std::move(submission), {.on_result = on_result, .on_start = [this] { ++started_; }});
  return id;
}

JobResult Rig::run(const Request& request, Verdict expected) {
  const size_t others = unfinished_;
  submit(request, expected);
  loop_->run_until([&] { return unfinished_ == others; });
  return std::move(last_);
}

void Rig::run_many(const Request& request, size_t count, Duration lag) {
  for (size_t i = 0; i < count; ++i) {
    while (unfinished_ >= concurrency_) {
      std::this_thread::sleep_for(lag);
      loop_->turn();
    }
    submit(request, Verdict::exited);
  }
  loop_->run_until([&] { return unfinished_ == 0; });
}

size_t Rig::start(const Request& request, size_t count) {
  started_ = 0;
  const size_t others = unfinished_;
  for (size_t i = 0; i < count; ++i) to_cancel_.push_back(submit(request, Verdict::cancelled));
  do idle(std::chrono::milliseconds(50));
  while (others + started_ < supervisor_->running());
  return started_;
}

void Rig::cancel_oldest() {
  const size_t before = unfinished_;
  supervisor_->cancel(to_cancel_.front());
  to_cancel_.pop_front();
  loop_->run_until([&] { return unfinished_ < before; });
}

void Rig::cancel_all() {
  to_cancel_.clear();
  supervisor_->cancel_all();
  loop_->run_until([&] { return unfinished_ == 0; });
}

void Rig::idle(Duration duration) {
  const Pending timer = loop_->after(duration, [] {});
  loop_->run_until([&] { return !timer; });
}

void set_open_files(rlim_t most) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(files.rlim_max, most);
  ::setrlimit(RLIMIT_NOFILE, &files);
}

void give_up(const std::string& message) {
  std::fprintf(stderr, "benchmark failed: %s\n", message.c_str());
  std::_Exit(1);
}

pid_t spawn(const std::vector<std::string>& argv, const char* standard_input) {
  std::vector<char*> arguments;
  arguments.reserve(argv.size() + 1);
  for (const std::string& argument : argv) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  pid_t pid = 0;
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  if (standard_input != nullptr) {
    ::posix_spawn_file_actions_addopen(&actions, 0, standard_input, O_RDONLY, 0);
    for (const int fd : {1, 2}) ::posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_WRONLY, 0);
  }
  std::array<char*, 2> environment{};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::string_view(*variable).starts_with("ENTOMB_CGROUP=")) environment[0] = *variable;
  }
  if (::posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), environment.data()) != 0)
    give_up("cannot run " + argv[0]);
  ::posix_spawn_file_actions_destroy(&actions);
  return pid;
}

void reap(pid_t pid) {
  int status = 0;
  if (::waitpid(pid, &status, 0) < 0 || status != 0) give_up("a process failed with status " + std::to_string(status));
}

void kill_all(const std::vector<pid_t>& pids, bool with_orphans) {
  ::prctl(PR_SET_CHILD_SUBREAPER, with_orphans ? 1 : 0);
  for (const pid_t pid : pids) ::kill(pid, SIGKILL);
  for (const pid_t pid : pids) ::waitpid(pid, nullptr, 0);
  // No supervisor is running then, so every child that is left is one of their orphans.
  while (with_orphans && ::wait(nullptr) > 0) {
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
}

}  // namespace entomb::bench
