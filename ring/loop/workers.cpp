#include "ring/loop/workers.hpp"

#include <sys/eventfd.h>

#include <csignal>

namespace entomb {

Result<std::thread> start_quiet_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  Result<std::thread> thread = std::thread();
  try {
    thread = std::thread(std::move(body));
  } catch (const std::system_error& error) {
    thread = os_error("cannot start a thread", error.code().value());
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

Result<std::unique_ptr<Workers>> Workers::create(Loop& loop, size_t most_threads) {
  Fd alarm(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!alarm) return os_error("cannot make an eventfd");
  return std::make_unique<Workers>(loop, most_threads, std::move(alarm));
}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  performed_.clear();
}

void Workers::add(std::unique_ptr<Task> task) {
  if (!alarmed_) alarmed_ = loop_.when_readable(alarm_.get(), [this] { deliver(); });
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(task));
  const bool short_of_threads = waiting_.size() > idle_ && threads_.size() < most_;
  lock.unlock();
  wake_.notify_one();
  if (!short_of_threads) return;

  auto thread = start_quiet_thread([this] { serve(); });
  if (thread) threads_.push_back(std::move(thread.value()));
  require(!threads_.empty(), "cannot start a thread; check ulimit -u and the pids limit of Entomb's cgroup");
}

void Workers::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_;
    wake_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
    --idle_;
    if (waiting_.empty()) return;
    auto task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task->perform();
    lock.lock();
    performed_.push_back(std::move(task));
    ::eventfd_write(alarm_.get(), 1);
  }
}

void Workers::deliver() {
  eventfd_t count = 0;
  ::eventfd_read(alarm_.get(), &count);
  alarmed_ = loop_.when_readable(alarm_.get(), [this] { deliver(); });
  std::unique_lock lock(mutex_);
  const auto performed = std::exchange(performed_, {});
  lock.unlock();
  for (const auto& task : performed) task->finish();
}

}  // namespace entomb
