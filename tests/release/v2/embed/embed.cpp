// Runs jobs from a program that has threads, a signal handler, a child and a poll loop of its own.

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <entomb/entomb.hpp>
#include <iostream>
#include <thread>

namespace {
volatile std::sig_atomic_t signalled = 0;
}

int main() {
  std::signal(SIGTERM, [](int) { signalled = 1; });
  const pid_t own_child = fork();
  if (own_child == 0) _exit(7);

  auto created = entomb::Engine::create({.concurrency = 4});
  if (!created) {
    std::cerr << created.error().message << '\n';
    return 1;
  }
  entomb::Engine& engine = *created.value();

  // Blocking, from several threads at once.
  std::array<std::string, 4> outputs;
  {
    std::vector<std::jthread> threads;
    threads.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      threads.emplace_back([&, i] { outputs[i] = engine.run({.argv = {"printf", std::to_string(i)}}).out.kept; });
    }
  }
  for (const std::string& output : outputs) std::cout << output;

  // From the program's own loop, through one fd.
  engine.cancel(engine.submit({.argv = {"sleep", "999"}}));
  pollfd ready{engine.fd(), POLLIN, 0};
  poll(&ready, 1, -1);
  for (const entomb::JobResult& result : engine.take_results()) std::cout << ' ' << name_of(result.verdict);

  // The program's signals and children are still its own.
  kill(getpid(), SIGTERM);
  int status = 0;
  waitpid(own_child, &status, 0);
  std::cout << " signalled=" << signalled << " child=" << WEXITSTATUS(status) << '\n';
}
