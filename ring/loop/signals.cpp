#include "ring/loop/signals.hpp"

#include <sys/signalfd.h>

#include <csignal>

namespace entomb {

Result<std::unique_ptr<Signals>> Signals::watch(Loop& loop, std::initializer_list<int> signals, Handler handler) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  Fd fd(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) return os_error("cannot watch signals");
  return std::make_unique<Signals>(loop, std::move(fd), std::move(handler));
}

Result<std::unique_ptr<Signals>> Signals::watch_interrupts(Loop& loop, Handler handler) {
  struct sigaction on_hangup{};
  ::sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler == SIG_IGN) return watch(loop, {SIGINT, SIGTERM}, std::move(handler));
  return watch(loop, {SIGINT, SIGTERM, SIGHUP}, std::move(handler));
}

Signals::Signals(Loop& loop, Fd fd, Handler handler) : loop_(loop), fd_(std::move(fd)), handler_(std::move(handler)) {
  wait();
}

void Signals::wait() {
  readable_ = loop_.when_readable(fd_.get(), [this] {
    wait();
    signalfd_siginfo signal{};
    if (::read(fd_.get(), &signal, sizeof signal) > 0) handler_(static_cast<int>(signal.ssi_signo));
  });
}

}  // namespace entomb
