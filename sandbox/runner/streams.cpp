#include "sandbox/runner/streams.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

namespace entomb::launcher {

Try<Fd> make_pipe(int target) {
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::pipe2(ends.data(), O_CLOEXEC)));
  Fd reader(ends[0]);
  const Fd writer(ends[1]);
  ENTOMB_TRY(check(Step::resources, ::dup2(target == STDIN_FILENO ? reader.get() : writer.get(), target)));
  // The supervisor's end of stdin is also a reader, so writing to it never raises SIGPIPE.
  if (target == STDIN_FILENO) return open_file(Step::resources, AT_FDCWD, "/proc/self/fd/0", O_RDWR | O_NONBLOCK);
  ::fcntl(reader.get(), F_SETPIPE_SZ, wire::first_pipe_size);
  ENTOMB_TRY(check(Step::resources, ::fcntl(reader.get(), F_SETFL, O_NONBLOCK)));
  return reader;
}

// The inherited /dev/null is on the host's own, writable mount, so the sandbox's is opened.
Try<> connect_to_nothing(int stream) {
  const int mode = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY;
  ENTOMB_LET(const Fd nothing, open_file(Step::resources, AT_FDCWD, "/dev/null", mode));
  return check(Step::resources, ::dup2(nothing.get(), stream));
}

Try<> stage_stdin(RunnerStream& stream, int file, uint64_t size) {
  ENTOMB_TRY(stream.copy_to(file, size));
  ENTOMB_TRY(
      check(Step::resources, ::fcntl(file, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)));
  ENTOMB_TRY(check(Step::resources, ::fchmod(file, 0444)));
  const Text link("/proc/self/fd/", static_cast<uint64_t>(file));
  ENTOMB_LET(const Fd reader, open_file(Step::resources, AT_FDCWD, link.c_str(), O_RDONLY));
  return check(Step::resources, ::dup2(reader.get(), STDIN_FILENO));
}

Try<Terminal> make_terminal(uint16_t rows, uint16_t columns) {
  constexpr Step step = Step::terminal;
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  ENTOMB_LET(Fd master, open_file(step, AT_FDCWD, "/dev/pts/ptmx", flags | O_NONBLOCK));
  const int unlocked = 0;
  ENTOMB_TRY(check(step, ::ioctl(master.get(), TIOCSPTLCK, &unlocked)));
  ENTOMB_LET(Fd slave, own(step, ::ioctl(master.get(), TIOCGPTPEER, flags)));
  const winsize size{.ws_row = rows, .ws_col = columns};
  ENTOMB_TRY(check(step, ::ioctl(slave.get(), TIOCSWINSZ, &size)));
  termios modes{};
  ENTOMB_TRY(check(step, ::ioctl(slave.get(), TCGETS, &modes)));
  modes.c_iflag |= IUTF8;  // So that Backspace takes a whole character.
  ENTOMB_TRY(check(step, ::ioctl(slave.get(), TCSETS, &modes)));
  ENTOMB_TRY(check(step, ::ioctl(slave.get(), TIOCSCTTY, 0)));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ENTOMB_TRY(check(step, ::dup2(slave.get(), stream)));
  return Terminal{std::move(master), std::move(slave)};
}

Try<> join_partner(RunnerStream& stream) {
  ENTOMB_TRY(check(Step::resources, ::dup2(stream.take_fd().get(), STDIN_FILENO)));
  ENTOMB_TRY(check(Step::resources, ::dup2(stream.take_fd().get(), STDOUT_FILENO)));
  const Fd gate = stream.take_fd();
  char ready = 'r';
  if (::send(gate.get(), &ready, 1, MSG_NOSIGNAL) != 1 || ::read(gate.get(), &ready, 1) != 1)
    return Failure{Step::partner};
  return success();
}

}  // namespace entomb::launcher
