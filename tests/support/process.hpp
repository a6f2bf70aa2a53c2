#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb::test {

using Words = std::vector<std::string>;

struct Finished {
  int status;  // The exit code, or minus the signal.
  std::string out;
  std::string err;
};

// A child with pipes for fds 0 to 2. It is killed if it is still running when this is destroyed.
class Process {
 public:
  // `prepare` runs in the child. argv[0] is a path, opened before `prepare` can take away the right to reach it.
  Process(const Words& argv, const std::function<void()>& prepare);
  Process(Process&& other) noexcept;
  ~Process();

  void write(std::string_view bytes) const;
  void close_stdin() { in_.reset(); }
  void close_stdout() { out_.reset(); }
  // Without its newline. Empty at the end.
  std::string read_line();
  std::string read_error_line();
  void signal(int signal) const;
  // Closes stdin, and reads all that is left.
  Finished finish();
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  pid_t pid_ = 0;
  Fd in_;
  Fd out_;
  Fd err_;
};

// Reads no further than the newline, and leaves it out.
std::string line_from(const Fd& fd);

// For what another process will do in its own time, and cannot signal. False after a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace entomb::test
