#pragma once

#include <list>
#include <map>

#include "ring/loop/ticket.hpp"
#include "ring/supervisor/launcher_link.hpp"
#include "ring/supervisor/runner.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A sandbox whose first runner is ready. It is used once, and then goes to Pool::retire().
struct BuiltSandbox {
  wire::Groups groups;
  // It was a job, which has ended and never reached its pids limit. That count cannot be reset.
  bool groups_are_clean = false;
  Fd control;
  Fd init;  // A pidfd.
  Runner runner;
  Fd proxy;  // Listens in its network namespace.
};

// Builds sandboxes ahead of demand, for each spec that is in repeated use.
class Pool {
 public:
  // May be called before acquire() returns.
  using Receiver = std::function<void(Result<BuiltSandbox>)>;
  static constexpr size_t most_builds = 6;

  // Keeps up to `spares` sandboxes ready for a spec, and twice that over all.
  Pool(Loop& loop, LauncherLink& launcher, size_t spares);

  Ticket acquire(const SandboxSpec& spec, Receiver receiver);
  void retire(BuiltSandbox sandbox);
  void drop_spares();

  [[nodiscard]] size_t ready() const;

 private:
  struct Watched {
    BuiltSandbox sandbox;
    Pending event;
  };
  struct Waiter {
    uint64_t number;
    Receiver receiver;
  };
  struct Shelf {
    std::list<Watched> building;
    std::list<Watched> ready;
    std::list<Waiter> waiters;
    size_t spares = 0;
    int failures = 0;
    Clock::time_point last_use;
    Pending pause;  // While it runs, nothing is built.
  };
  using Shelves = std::map<SandboxSpec, Shelf>;

  void withdraw(uint64_t waiter);
  void restock();
  void build(Shelves::iterator shelf);
  void built(Shelves::iterator shelf, std::list<Watched>::iterator entry);
  void failed(Shelves::iterator shelf, const std::optional<wire::Failure>& failure);
  void shelve(Shelves::iterator shelf, BuiltSandbox sandbox);
  void refuse_first(Shelf& shelf, Error error);
  void clear(Shelf& shelf);
  void trim();
  void renew();

  Loop& loop_;
  LauncherLink& launcher_;
  size_t spares_;
  Shelves shelves_;
  std::list<Watched> retiring_;
  size_t builds_ = 0;
  uint64_t waiter_count_ = 0;
  Pending restock_;
  Pending renewal_;
};

}  // namespace entomb
