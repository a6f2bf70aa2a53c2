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
  lanes_.clear();  // Work is left only if no thread could ever be started.
}

void Workers::add(std::unique_ptr<Task> task, const std::string& lane) {
  if (!alarmed_) alarmed_ = loop_.when_readable(alarm_.get(), [this] { deliver(); });
  std::unique_lock lock(mutex_);
  // A lane that has been idle starts behind those that are waiting, or it could jump the queue with every task.
  lanes_.try_emplace(lane, Lane{.last_turn = turns_}).first->second.waiting.push_back(std::move(task));
  const bool short_of_threads = ++unfinished_ > threads_.size() && threads_.size() < most_;
  lock.unlock();
  wake_.notify_one();
  if (short_of_threads) start_thread();
}

// Jobs can use up `ulimit -u`, or the pids limit of Entomb's cgroup. The work then waits until they end.
void Workers::start_thread() {
  auto thread = start_quiet_thread([this] { serve(); });
  if (thread) threads_.push_back(std::move(thread.value()));
  next_try_.reset();
  if (threads_.empty()) next_try_ = loop_.after(std::chrono::milliseconds(20), [this] { start_thread(); });
}

Workers::Lanes::iterator Workers::next_lane() {
  const size_t kept_free = most_ >= 4 ? 2 : most_ / 3;
  const bool crowded = running_ + kept_free >= most_ && !closing_;
  const auto rank = [](const Lane& lane) { return std::pair(lane.running, lane.last_turn); };
  auto best = lanes_.end();
  for (auto entry = lanes_.begin(); entry != lanes_.end(); ++entry) {
    const Lane& lane = entry->second;
    if (lane.waiting.empty() || (crowded && lane.running > 0)) continue;
    if (best == lanes_.end() || rank(lane) < rank(best->second)) best = entry;
  }
  return best;
}

void Workers::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    auto entry = lanes_.end();
    wake_.wait(lock, [&] {
      entry = next_lane();
      return closing_ || entry != lanes_.end();
    });
    if (entry == lanes_.end()) return;
    Lane& lane = entry->second;
    auto task = std::move(lane.waiting.front());
    lane.waiting.pop_front();
    lane.last_turn = ++turns_;
    ++lane.running;
    ++running_;
    lock.unlock();
    task->perform();
    lock.lock();
    --running_;
    --unfinished_;
    if (--lane.running == 0 && lane.waiting.empty()) lanes_.erase(entry);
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
