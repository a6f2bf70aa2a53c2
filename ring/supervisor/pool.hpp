#pragma once

#include <list>
#include <map>

#include "ring/supervisor/launcher_link.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A sandbox whose runner waits for a plan. It serves one job, and then goes to Pool::retire().
struct Sandbox {
  uint64_t group = 0;
  uint64_t slot = 0;
  bool slot_is_clean = false;  // Its job has ended, and never reached the pids limit, whose count cannot be reset.
  Fd control;
  Fd init;  // A pidfd.
  Fd plan;
  Fd out;
  Fd err;
  Fd in;
  Fd proxy;  // Listens in the job's network namespace.
};

// Builds sandboxes ahead of demand, for each spec that is in repeated use.
class Pool {
 public:
  // May be called before acquire() returns.
  using Receiver = std::function<void(Result<Sandbox>)>;
  static constexpr size_t most_builds = 6;

  // Keeps up to `spares` sandboxes ready for a spec, and twice that over all.
  Pool(Loop& loop, LauncherLink& launcher, size_t spares);

  // `owner` identifies the request to withdraw().
  void acquire(const SandboxSpec& spec, const void* owner, Receiver receiver);
  void withdraw(const void* owner);
  void retire(Sandbox sandbox);
  void drop_spares();

  [[nodiscard]] size_t ready() const;

 private:
  struct Watched {
    Sandbox sandbox;
    Pending event;
  };
  struct Waiter {
    const void* owner;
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

  void restock();
  void build(Shelves::iterator shelf);
  void built(Shelves::iterator shelf, std::list<Watched>::iterator entry);
  void failed(Shelves::iterator shelf, const std::optional<wire::Failure>& failure);
  void shelve(Shelves::iterator shelf, Sandbox sandbox);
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
  Pending restock_;
  Pending renewal_;
};

}  // namespace entomb
