#pragma once

#include <functional>
#include <memory>
#include <tuple>
#include <utility>

namespace entomb {

// Stands for work that will call back later: a task on a worker, a checkout, a helper job or a sandbox from the pool.
// It is the one way to cancel such work. Destroying or replacing it withdraws the callback at once, even from inside
// that callback, and the work then stops as soon as it can. Use it only on the loop.
class [[nodiscard]] Ticket {
 public:
  Ticket() = default;
  explicit Ticket(std::function<void()> withdraw, std::function<void()> hurry = {})
      : withdraw_(std::move(withdraw)), hurry_(std::move(hurry)) {}
  Ticket(Ticket&& other) noexcept { *this = std::move(other); }
  Ticket& operator=(Ticket&& other) noexcept {
    reset();
    withdraw_ = std::exchange(other.withdraw_, {});
    hurry_ = std::exchange(other.hurry_, {});
    return *this;
  }
  ~Ticket() { reset(); }

  // For work that lasts as long as these things do, such as further tickets or whatever owns those.
  template <class... Things>
  static Ticket keeping_alive(Things... things) {
    return Ticket([kept = std::make_shared<std::tuple<Things...>>(std::move(things)...)] {});
  }

  void reset() {
    hurry_ = {};
    if (const auto withdraw = std::exchange(withdraw_, {})) withdraw();
  }
  // Asks the work to stop early, but still to call back with what it has. Only a task on a worker heeds this.
  void hurry() const {
    if (hurry_) hurry_();
  }

 private:
  std::function<void()> withdraw_;
  std::function<void()> hurry_;
};

}  // namespace entomb
