#include "ring/loop/workers.hpp"

#include <sys/eventfd.h>

#include <csignal>

namespace entomb {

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

  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {
    require(!threads_.empty(), "cannot start a thread; check ulimit -u and the pids limit of Entomb's cgroup");
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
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
