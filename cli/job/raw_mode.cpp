#include "cli/job/raw_mode.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "core/text/screen_filter.hpp"

namespace entomb::cli {

RawMode::RawMode(const termios& usual) : usual_(usual), raw_(usual) { ::cfmakeraw(&raw_); }

Result<std::unique_ptr<RawMode>> RawMode::enter() {
  termios usual{};
  std::array<int, 2> ends{};
  if (::tcgetattr(STDIN_FILENO, &usual) < 0 || ::pipe2(ends.data(), O_CLOEXEC) < 0)
    return os_error("cannot take over your terminal");
  const Fd guardians_end(ends[0]);
  std::unique_ptr<RawMode> mode(new RawMode(usual));
  mode->alive_.reset(ends[1]);
  mode->guardian_ = ::fork();
  if (mode->guardian_ < 0) return os_error("cannot take over your terminal");
  if (mode->guardian_ == 0) mode->guard(guardians_end.get());
  mode->renew();
  return mode;
}

// The parent has threads, so this makes only system calls.
void RawMode::guard(int parent_alive) const {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  ::setpgid(0, 0);  // A kill of the parent's whole group must miss it.
  constexpr int kept = 3;
  ::dup2(parent_alive, kept);
  ::close_range(kept + 1, ~0U, 0);
  char nothing = 0;
  if (::read(kept, &nothing, 1) != 0) ::_exit(1);

  // If the modes have changed, the shell has been quicker, and has set those that it needs now.
  termios now{};
  if (::tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag == raw_.c_lflag && now.c_oflag == raw_.c_oflag)
    ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_);
  constexpr std::string_view leave_alternate_screen = "\x1b[?1047l";
  for (const std::string_view reset : {leave_alternate_screen, ScreenFilter::mode_reset}) {
    if (::isatty(STDOUT_FILENO) == 0 || ::write(STDOUT_FILENO, reset.begin(), reset.size()) < 0) break;
  }
  ::_exit(0);
}

void RawMode::renew() const { ::tcsetattr(STDIN_FILENO, TCSANOW, &raw_); }

RawMode::~RawMode() {
  if (guardian_ < 0) return;
  ::tcflush(STDIN_FILENO, TCIFLUSH);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &usual_);
  ::kill(guardian_, SIGKILL);
  ::waitpid(guardian_, nullptr, 0);
}

}  // namespace entomb::cli
