#include "ring/supervisor/departures.hpp"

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
  waiting_.push_back(std::move(sandbox));
  lull_ = loop_.after(std::chrono::milliseconds(50), [this] { hurry(); });
}

void Departures::hurry() {
  lull_.reset();
  for (BuiltSandbox& sandbox : std::exchange(waiting_, {})) add(std::move(sandbox));
}

}  // namespace entomb
