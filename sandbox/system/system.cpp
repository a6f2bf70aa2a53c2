#include "sandbox/system/system.hpp"

#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <ctime>

#include "sandbox/wire/message.hpp"

namespace entomb::launcher {

Try<> check(Step step, long status) {
  if (status < 0) return Failure{step, errno};
  return success();
}

Try<Fd> own(Step step, long fd) {
  ENTOMB_TRY(check(step, fd));
  return Fd(static_cast<int>(fd));
}

void Text::append(std::string_view piece) {
  const size_t count = std::min(piece.size(), characters_.size() - 1 - size_);
  std::copy_n(piece.begin(), count, &characters_[size_]);
  size_ += count;
}

void Text::append(uint64_t number) {
  std::array<char, 20> digits{};
  append({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
}

Try<Fd> open_file(Step step, int folder, const char* path, int flags) {
  return own(step, ::openat(folder, path, flags | O_CLOEXEC, 0644));
}

Try<> write_text(Step step, int fd, std::string_view text) {
  return check(step, ::write(fd, text.data(), text.size()));
}

Try<> write_file(Step step, int folder, const char* path, std::string_view text) {
  ENTOMB_LET(const Fd file, open_file(step, folder, path, O_WRONLY));
  return write_text(step, file.get(), text);
}

Try<uint64_t> read_number(int fd, std::string_view label) {
  uint64_t number = 0;
  if (fd < 0) return number;
  std::array<char, 512> buffer;
  const ssize_t size = ::pread(fd, buffer.data(), buffer.size(), 0);
  ENTOMB_TRY(check(Step::limits, size));
  const std::string_view text(buffer.data(), static_cast<size_t>(size));
  const size_t at = text.find(label);
  if (at == std::string_view::npos ||
      std::from_chars(text.data() + at + label.size(), text.end(), number).ec != std::errc()) {
    return Failure{Step::limits, ENODATA};
  }
  return number;
}

pid_t fork_with(uint64_t flags, int cgroup) {
  // Containers' filters often hide clone3, so only v2 depends on it.
  if (cgroup < 0) return static_cast<pid_t>(::syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0));
  clone_args arguments{
      .flags = flags | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<__u64>(cgroup)};
  return static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
}

Try<> close_all_but(std::span<int> keep) {
  const auto close_range = [](unsigned first, unsigned last) {
    return check(Step::resources, ::syscall(SYS_close_range, first, last, 0));
  };
  std::sort(keep.begin(), keep.end());
  int next = 3;
  for (const int fd : keep) {
    if (fd > next) ENTOMB_TRY(close_range(static_cast<unsigned>(next), static_cast<unsigned>(fd - 1)));
    next = std::max(next, fd + 1);
  }
  return close_range(static_cast<unsigned>(next), ~0U);
}

Try<> set_signal_mask(std::initializer_list<int> blocked) {
  sigset_t mask;
  ::sigemptyset(&mask);
  for (const int signal : blocked) ::sigaddset(&mask, signal);
  return check(Step::resources, ::sigprocmask(SIG_SETMASK, &mask, nullptr));
}

// libc's own wrapper has no way to fail, but a seccomp filter can still refuse the call.
Try<> set_umask(mode_t mask) { return check(Step::resources, ::syscall(SYS_umask, mask)); }

Try<> set_capabilities(uint64_t capabilities) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  const auto low = static_cast<uint32_t>(capabilities);
  const auto high = static_cast<uint32_t>(capabilities >> 32);
  const std::array<__user_cap_data_struct, 2> sets{{{low, low, 0}, {high, high, 0}}};
  return check(Step::privileges, ::syscall(SYS_capset, &header, sets.data()));
}

Try<> map_own_ids(uid_t uid, gid_t gid, uid_t uid_inside, gid_t gid_inside) {
  // Only a dumpable process owns its files in /proc.
  ENTOMB_TRY(check(Step::map_ids, ::prctl(PR_SET_DUMPABLE, 1)));
  ENTOMB_LET(const Fd self, open_file(Step::map_ids, AT_FDCWD, "/proc/self", O_PATH));
  ENTOMB_TRY(write_file(Step::map_ids, self.get(), "setgroups", "deny"));
  ENTOMB_TRY(write_file(Step::map_ids, self.get(), "uid_map", Text(uid_inside, " ", uid, " 1").view()));
  ENTOMB_TRY(write_file(Step::map_ids, self.get(), "gid_map", Text(gid_inside, " ", gid, " 1").view()));
  return check(Step::privileges, ::prctl(PR_SET_DUMPABLE, 0));
}

namespace {

long load_with_flags(std::span<const sock_filter> program, unsigned long flags) {
  const sock_fprog filter{static_cast<unsigned short>(program.size()), const_cast<sock_filter*>(program.data())};
  return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

}  // namespace

Try<> forbid_new_privileges() { return check(Step::privileges, ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); }

Try<> load_filter(std::span<const sock_filter> program) { return check(Step::seccomp, load_with_flags(program, 0)); }

Try<Fd> load_notifying_filter(std::span<const sock_filter> program) {
  return own(Step::seccomp,
             load_with_flags(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV));
}

int64_t now_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void report_failure(int socket, Failure failure, uint32_t command) {
  const wire::Report report{.unprompted = true, .command = command, .failure = failure};
  send_message(socket, &report, sizeof report);
}

}  // namespace entomb::launcher
