#pragma once

#include <sys/eventfd.h>

#include "tests/simulation/host.hpp"

namespace entomb::simulation {

// A process of the simulated host. What it schedules happens only while its token stands.
class Actor {
 protected:
  explicit Actor(Host& host) : host_(host), world_(host.world) {}
  void after(Duration delay, World::Action action) { world_.after(delay, token_, std::move(action)); }
  void soon(World::Action action) { after(world_.up_to(2ms), std::move(action)); }
  void when_readable(const Fd& fd, World::Action action) { world_.when_readable(fd.get(), token_, std::move(action)); }
  void drop_plans() { token_ = std::make_shared<int>(); }

  Host& host_;
  World& world_;
  Fd exit_{::eventfd(0, EFD_CLOEXEC)};  // In place of a pidfd.

 private:
  std::shared_ptr<int> token_ = std::make_shared<int>();
};

}  // namespace entomb::simulation
