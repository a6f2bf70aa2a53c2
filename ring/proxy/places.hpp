#pragma once

#include <deque>
#include <optional>

#include "ring/loop/loop.hpp"
#include "ring/loop/ticket.hpp"

namespace entomb {

// Lends so many of the supervisor's file descriptors for as long as the ticket lives, if it can spare them.
using FdLender = std::function<std::optional<Ticket>(size_t count)>;

// Bounds the connections that are open at once. Each takes two fds: first those that the sandbox has reserved, and then
// borrowed ones. Every ticket must be destroyed before this is.
class Places {
 public:
  static constexpr size_t fds_of_one = 2;
  // It gets no ticket if it has waited for a second in vain.
  using Receiver = std::function<void(std::optional<Ticket>)>;

  Places(Loop& loop, size_t most, size_t reserved, FdLender lender)
      : loop_(loop), most_(most), reserved_(reserved), lender_(std::move(lender)) {}

  // It may call back at once. If not, that is since a connection that has just been closed can hold its place for a
  // moment longer.
  void ask(Receiver receiver);
  // The fds of a connection, for a use that is none.
  std::optional<Ticket> take_fds();
  // From now on nobody gets an answer.
  void close() {
    is_closed_ = true;
    waiting_.clear();
  }
  // What to say of a refusal.
  [[nodiscard]] std::string why_none() const;

 private:
  struct Waiter {
    Receiver receiver;
    Clock::time_point deadline;
  };
  static constexpr size_t most_waiting = 1024;

  std::optional<Ticket> take();
  void serve_waiters();
  void serve_after(Duration delay);

  Loop& loop_;
  size_t most_;
  size_t reserved_;  // Of those, the ones that are free.
  FdLender lender_;
  size_t taken_ = 0;
  bool is_closed_ = false;
  std::deque<Waiter> waiting_;
  Pending serving_;
};

}  // namespace entomb
