#pragma once

#include <list>
#include <map>

#include "ring/loop/ticket.hpp"
#include "ring/supervisor/pool/departures.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// Builds sandboxes ahead of demand, for each spec that is in repeated use. A resident init builds its next sandbox
// itself, so the launcher is needed only when there are too few inits.
class Pool {
 public:
  // May be called before acquire() returns.
  using Receiver = std::function<void(Result<BuiltSandbox>)>;
  struct Sizes {
    size_t spares = 0;  // For one spec. Twice as many are built over all, and inits that come back may double that.
    size_t builds = 0;  // Orders that the launcher has at once.
    bool reuse = false;

    [[nodiscard]] size_t most_unused() const { return 4 * spares; }
  };

  Pool(Loop& loop, LauncherLink& launcher, Sizes sizes);

  [[nodiscard]] bool reuses_inits() const { return sizes_.reuse && sizes_.spares > 0; }
  Ticket acquire(const SandboxSpec& spec, Receiver receiver);
  // For a resident init that has reported its job's end, and can serve another.
  void give_back(const SandboxSpec& spec, BuiltSandbox sandbox);
  // For any other.
  void retire(BuiltSandbox sandbox) { departures_.add(std::move(sandbox)); }
  void drop_spares();
  // Frees the fds and the memory of the inits that only wait to be ended.
  void hurry_departures() { departures_.hurry(); }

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
  // For whom a shelf needs another sandbox built, from the least pressing to the most.
  enum class Urgency { none, spare, waiter };
  struct Shelf {
    std::list<Watched> building;
    std::list<Watched> ready;
    std::vector<BuiltSandbox> returned;  // Their inits wait to be told whether to stay.
    std::list<Waiter> waiters;
    size_t spares = 0;
    int failures = 0;
    Clock::time_point last_use;
    Pending pause;  // While it runs, nothing is built.

    [[nodiscard]] size_t stock() const { return ready.size() + building.size(); }
    [[nodiscard]] Urgency urgency(bool has_room_for_spare) const;
  };
  using Shelves = std::map<SandboxSpec, Shelf>;

  [[nodiscard]] bool has_room_for_spare() const;
  void withdraw(uint64_t waiter);
  std::optional<BuiltSandbox> borrow(SandboxSpec spec);
  void restock_soon();
  void restock();
  Shelves::iterator most_urgent();
  void check_invariants() const;
  void renew_returned(Shelves::iterator shelf);
  void build(Shelves::iterator shelf);
  void await_ready(Shelves::iterator shelf, BuiltSandbox sandbox);
  void built(Shelves::iterator shelf, std::list<Watched>::iterator entry);
  void failed(Shelves::iterator shelf, const std::optional<wire::Failure>& failure);
  void shelve(Shelves::iterator shelf, BuiltSandbox sandbox);
  void refuse_first(Shelf& shelf, Error error);
  void clear(Shelf& shelf);
  void trim();
  void begin_epoch();

  Loop& loop_;
  LauncherLink& launcher_;
  Sizes sizes_;
  Departures departures_;
  Shelves shelves_;
  uint64_t epoch_ = 0;
  size_t builds_ = 0;  // Of the sandboxes that are being built, those that have a new init.
  uint64_t waiter_count_ = 0;
  Pending restock_;
  Pending next_epoch_;
};

}  // namespace entomb
