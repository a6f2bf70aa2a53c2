#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "core/text/units.hpp"

namespace entomb::simulation {

using namespace std::chrono_literals;

// What every server says to a connection, before it closes that.
constexpr std::string_view servers_greeting = "hello from afar";

// Virtual time, chance, and all that happens outside the supervisor. File descriptors are real; the clock, the entropy
// and the outcome of some calls come from here, so a seed gives the same run every time.
class World {
 public:
  using Action = std::function<void()>;

  World(uint64_t seed, double fault_rate);
  World(const World&) = delete;
  ~World();
  // Null outside a simulation.
  static World* current();

  uint64_t below(uint64_t count) { return random_() % count; }
  bool one_in(uint64_t count) { return below(count) == 0; }
  Duration up_to(Duration most) { return Duration(below(static_cast<uint64_t>(most.count()) + 1)); }
  bool fault() { return static_cast<double>(below(1'000'000)) < fault_rate_ * 1e6; }
  // For the supervisor's system calls. Those of the world's own actions never fail.
  bool call_fails() { return !acting_ && fault(); }

  // Neither happens once `owner` is gone.
  void after(Duration delay, std::weak_ptr<const void> owner, Action action);
  void when_readable(int fd, std::weak_ptr<const void> owner, Action action);

  // Does the next thing that is due by `limit`. If there is none, moves the clock there and returns false.
  bool step(Clock::time_point limit);
  [[nodiscard]] Clock::time_point now() const { return now_; }

 private:
  struct Task {
    std::weak_ptr<const void> owner;
    Action action;
  };

  std::mt19937_64 random_;
  double fault_rate_;
  bool acting_ = false;
  Clock::time_point now_{1h};
  std::multimap<Clock::time_point, Task> agenda_;
  std::vector<std::pair<int, Task>> watches_;
};

}  // namespace entomb::simulation
