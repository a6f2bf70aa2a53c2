#pragma once

#include <fcntl.h>
#include <linux/filter.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <span>
#include <string_view>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"
#include "sandbox/wire/wire.hpp"

// The launcher's thin layer over system calls. The launcher is forked for every job, so it uses no heap.
namespace entomb::launcher {

using wire::Failure;
using wire::Step;

template <class T = void>
using Try = Result<T, Failure>;

// Each takes what a system call returned, and captures errno.
Try<> check(Step step, long status);
Try<Fd> own(Step step, long fd);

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
Try<> load_filter(std::span<const sock_filter> program);

int64_t now_ns();
constexpr int64_t to_ns(timeval time) { return time.tv_sec * 1'000'000'000 + time.tv_usec * 1000; }

// Tells the supervisor that this sandbox, or the launcher itself, will never be ready.
void report_failure(int socket, Failure failure);

}  // namespace entomb::launcher
