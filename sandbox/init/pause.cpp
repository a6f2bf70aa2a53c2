#include "sandbox/init/pause.hpp"

#include <bitset>
#include <csignal>

#include "core/base/accounts.hpp"
#include "sandbox/system/folder.hpp"

namespace entomb::launcher {
namespace {

// By pid, up to the kernel's highest. Untouched until it is needed.
std::bitset<size_t{1} << 22> was_stopped;

// Init enforces no limit meanwhile.
constexpr int64_t longest_stopping = 5 * second;
// A process in an uninterruptible wait stops before it next leaves the kernel, so it need not be waited for.
constexpr int64_t patience_for_one = second / 4;

bool has_running_thread(int proc, const char* process) {
  const Try<Fd> threads = open_file(Step::proc, proc, Text(process, "/task").c_str(), O_RDONLY | O_DIRECTORY);
  bool runs = false;
  const auto look_at = [&](const char* thread) -> Try<> {
    const Fd file(::openat(threads.value().get(), Text(thread, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 128> start{};
    if (::read(file.get(), start.data(), start.size() - 3) <= 0) return success();
    // The state follows the thread's name, which may hold anything.
    const char state = start[std::string_view(start.data()).rfind(')') + 2];
    runs |= std::string_view("TtZX").find(state) == std::string_view::npos;
    return success();
  };
  return threads && for_each_name(Step::proc, threads.value().get(), look_at) && runs;
}

}  // namespace

Try<> Pause::begin() {
  is_active_ = true;
  for (const int64_t deadline = now_ns() + longest_stopping; now_ns() < deadline;) {
    ENTOMB_LET(const bool found_any, stop_those_that_run());
    if (!found_any) return success();
  }
  return Failure{Step::proc, ETIMEDOUT};
}

Try<bool> Pause::stop_those_that_run() {
  ENTOMB_LET(const Fd proc, open_file(Step::proc, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY));
  const int64_t deadline = now_ns() + longest_stopping;
  bool found_any = false;
  ENTOMB_TRY(for_each_name(Step::proc, proc.get(), [&](const char* name) -> Try<> {
    const uint32_t process = parse_id(name).value_or(0);
    if (process <= 1 || was_stopped[process] || !has_running_thread(proc.get(), name)) return success();
    if (now_ns() > deadline) return Failure{Step::proc, ETIMEDOUT};
    found_any = was_stopped[process] = true;
    highest_ = std::max(highest_, static_cast<pid_t>(process));
    ::kill(static_cast<pid_t>(process), SIGSTOP);
    const int64_t given_up_at = now_ns() + patience_for_one;
    while (has_running_thread(proc.get(), name) && now_ns() < given_up_at) ::usleep(20);
    return success();
  }));
  return found_any;
}

void Pause::end() {
  for (; highest_ > 1; --highest_) {
    const auto process = static_cast<size_t>(highest_);
    if (!was_stopped[process]) continue;
    was_stopped[process] = false;
    ::kill(highest_, SIGCONT);
  }
  is_active_ = false;
}

}  // namespace entomb::launcher
