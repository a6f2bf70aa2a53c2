#include "ring/supervisor/pool/launcher_link.hpp"

#include "sandbox/supervisor/reports/report.hpp"

namespace entomb {

Result<> LauncherLink::ensure_running() {
  if (process_) return success();
  ENTOMB_LET(process_, starter_());
  ++generation_;
  missing_ = process_->missing_controls();
  memory_bound_ = process_->memory_bound();
  failure_.reset();
  // The socket itself is not watched: an operation in flight would hold it open after the supervisor is killed.
  exited_ = loop_.when_readable(process_->exit_fd(), [this] { drop(); });
  return success();
}

std::optional<wire::Failure> LauncherLink::failure() {
  PassedFds none;
  if (const auto report = process_ ? receive_report(process_->socket(), none) : std::nullopt)
    failure_ = report->failure;
  return failure_;
}

void LauncherLink::drop() {
  (void)failure();
  writable_.reset();
  exited_.reset();
  queue_.clear();
  releases_.clear();
  last_dead_group_ = groups_;
  process_.reset();
}

void LauncherLink::release(uint64_t group) {
  if (group <= last_dead_group_) return;  // They went with the launcher that made them.
  const wire::ReleaseOrder order{.group = group};
  // Removing cgroups is slow, and would delay the results of jobs that are stopped together. So it waits for a lull, or
  // for the next order, which also bounds how many can wait.
  releases_.emplace_back(reinterpret_cast<const char*>(&order), sizeof order);
  lull_ = loop_.after(std::chrono::milliseconds(50), [this] { send_releases(); });
}

void LauncherLink::send_releases() {
  lull_.reset();
  for (std::string& order : std::exchange(releases_, {})) queue_.push_back({std::move(order), {}});
  if (!writable_) flush();
}

void LauncherLink::send(std::string order, std::vector<Fd> fds) {
  if (!process_) return;
  queue_.push_back({std::move(order), std::move(fds)});
  send_releases();
}

void LauncherLink::flush() {
  for (; !queue_.empty(); queue_.pop_front()) {
    const Queued& next = queue_.front();
    std::vector<int> fds;
    fds.reserve(next.fds.size());
    for (const Fd& fd : next.fds) fds.push_back(fd.get());
    if (send_to_launcher(process_->socket(), next.order, fds, MSG_DONTWAIT) >= 0) continue;
    if (errno == EPIPE || errno == ECONNRESET) return drop();
    if (errno != EAGAIN) continue;  // Closing its fds fails this one order.
    writable_ = loop_.when_writable(process_->socket(), [this] { flush(); });
    return;
  }
}

}  // namespace entomb
