#pragma once

#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <span>
#include <string_view>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"
#include "sandbox/wire/init.hpp"

// A thin layer over system calls, for the keeper and its descendants. They are forked for every job, so they use no
// heap.
namespace entomb::launcher {

using wire::Failure;
using wire::Step;

template <class T = void>
using Try = Result<T, Failure>;

// Each takes what a system call returned, and captures errno.
Try<> check(Step step, long status);
Try<Fd> own(Step step, long fd);

// Notes which mount, input or piece a failure is about.
inline Try<> for_item(uint64_t index, Try<> outcome) {
  if (!outcome) outcome.error().index = static_cast<uint32_t>(index);
  return outcome;
}

// A short string on the stack.
class Text {
 public:
  template <class... Pieces>
  explicit Text(const Pieces&... pieces) {
    (append(pieces), ...);
  }
  [[nodiscard]] const char* c_str() const { return characters_.data(); }
  [[nodiscard]] std::string_view view() const { return {characters_.data(), size_}; }

 private:
  void append(std::string_view piece);
  void append(uint64_t number);

  std::array<char, 160> characters_{};
  size_t size_ = 0;
};

Try<Fd> open_file(Step step, int folder, const char* path, int flags);
Try<> write_text(Step step, int fd, std::string_view text);
Try<> write_file(Step step, int folder, const char* path, std::string_view text);

// The number after `label` in a small kernel file, read from its start. An fd of -1 stands for a controller that the
// host lacks, and gives 0.
Try<uint64_t> read_number(int fd, std::string_view label = {});

// Like fork, with clone flags. `cgroup` is a v2 group to start in, or -1.
pid_t fork_with(uint64_t flags, int cgroup = -1);

// Closes every fd above 2 but these. Negative ones are ignored. Reorders `keep`.
Try<> close_all_but(std::span<int> keep);

Try<> set_signal_mask(std::initializer_list<int> blocked);
Try<> set_umask(mode_t mask);
Try<> set_capabilities(uint64_t capabilities);
// Maps the caller's own host ids to those inside, in a user namespace that it has just entered.
Try<> map_own_ids(uid_t uid, gid_t gid, uid_t uid_inside = wire::job_id, gid_t gid_inside = wire::job_id);
// After this, no program gains a privilege by being executed.
Try<> forbid_new_privileges();
// These two need that, or else CAP_SYS_ADMIN. The second returns the fd on which its notifications arrive.
Try<> load_filter(std::span<const sock_filter> program);
Try<Fd> load_notifying_filter(std::span<const sock_filter> program);

// For bugs, never for the environment. The caller's death ends its sandbox, which is then lost.
inline void require(bool condition) {
  if (!condition) __builtin_trap();
}

constexpr int64_t millisecond = 1'000'000;
constexpr int64_t second = 1000 * millisecond;
constexpr int64_t never = INT64_MAX;

int64_t now_ns();
constexpr int64_t to_ns(timeval time) { return time.tv_sec * 1'000'000'000 + time.tv_usec * 1000; }

// Tells the supervisor that this command, its sandbox or the launcher itself will never be ready.
void report_failure(int socket, Failure failure, uint32_t command = wire::main_command);

}  // namespace entomb::launcher
