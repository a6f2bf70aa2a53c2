#include "ring/supervisor/pool/departures.hpp"

namespace entomb {

void Departures::add(BuiltSandbox sandbox) {
  if (!sandbox.init) return launcher_.release(sandbox.group);
  // Init exits at the end of its socket. Closing it is not enough: a fork of the host program may hold a copy.
  ::shutdown(sandbox.control.get(), SHUT_WR);
  const auto entry = exiting_.insert(exiting_.end(), std::move(sandbox.init));
  (*entry)->when_exited([this, entry, group = sandbox.group] {
    launcher_.release(group);
    exiting_.erase(entry);
  });
}

void Departures::add_later(BuiltSandbox sandbox) {
  waiting_memory_ += sandbox.last_peak_memory;
  waiting_.push_back(std::move(sandbox));
  const std::optional<Size> total = launcher_.memory_bound().total;
  if (waiting_memory_ > (total ? total->bytes / 16 : gibibytes(2).bytes)) return hurry();
  lull_ = loop_.after(std::chrono::milliseconds(50), [this] { hurry(); });
}

void Departures::hurry() {
  lull_.reset();
  waiting_memory_ = 0;
  for (BuiltSandbox& sandbox : std::exchange(waiting_, {})) add(std::move(sandbox));
}

}  // namespace entomb
