#include "tests/support/process.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "core/base/files.hpp"

namespace entomb::test {
namespace {

std::pair<Fd, Fd> make_pipe() {
  std::array<int, 2> ends{};
  require(::pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace

std::string line_from(const Fd& fd) {
  std::string line;
  for (char c = 0; ::read(fd.get(), &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

Process::Process(const Words& argv, const std::function<void()>& prepare) {
  ::signal(SIGPIPE, SIG_IGN);
  auto in = make_pipe();
  auto out = make_pipe();
  auto err = make_pipe();
  std::vector<char*> arguments;
  arguments.reserve(argv.size() + 1);
  for (const std::string& word : argv) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  pid_ = ::fork();
  require(pid_ >= 0, "fork");
  if (pid_ == 0) {
    ::dup2(in.first.get(), 0);
    ::dup2(out.second.get(), 1);
    ::dup2(err.second.get(), 2);
    ::signal(SIGPIPE, SIG_DFL);
    const Fd program(::fcntl(::open(arguments[0], O_PATH | O_CLOEXEC), F_DUPFD_CLOEXEC, 20));
    prepare();
    ::fexecve(program.get(), arguments.data(), environ);
    ::perror(arguments[0]);
    ::_exit(99);
  }
  in_ = std::move(in.second);
  out_ = std::move(out.first);
  err_ = std::move(err.first);
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)),
      in_(std::move(other.in_)),
      out_(std::move(other.out_)),
      err_(std::move(other.err_)) {}

Process::~Process() {
  if (pid_ == 0) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::write(std::string_view bytes) const {
  require(!!write_all(in_.get(), bytes, "stdin"), "the child closed stdin");
}
std::string Process::read_line() { return line_from(out_); }
std::string Process::read_error_line() { return line_from(err_); }

void Process::signal(int signal) const {
  require(pid_ > 0, "the process has finished");
  ::kill(pid_, signal);
}

Finished Process::finish() {
  close_stdin();
  Finished finished{};
  while (out_ || err_) {
    std::array<pollfd, 2> events{{{out_.get(), POLLIN, 0}, {err_.get(), POLLIN, 0}}};
    ::poll(events.data(), events.size(), -1);
    const bool is_out = events[0].revents != 0;
    std::array<char, 65536> block;
    const ssize_t count = ::read((is_out ? out_ : err_).get(), block.data(), block.size());
    if (count <= 0) (is_out ? out_ : err_).reset();
    if (count > 0) (is_out ? finished.out : finished.err).append(block.data(), count);
  }
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  finished.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  return finished;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace entomb::test
