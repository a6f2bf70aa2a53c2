#pragma once

#include <list>

#include "ring/loop/loop.hpp"

namespace entomb {

// Room that only a few may hold at once, given out in the order of asking. Whoever finds any room left gets a turn,
// however much that takes, so that nothing is too large ever to get one.
class Turns {
 public:
  // Waits for its turn, and then holds it until it is destroyed, which must be before the Turns is.
  class Turn {
   public:
    // Unless it is granted at once, `on_granted` is called from the top of the loop.
    Turn(Turns& turns, size_t weight, std::function<void()> on_granted);
    Turn(const Turn&) = delete;
    ~Turn();

    [[nodiscard]] bool granted() const { return granted_at_.has_value(); }
    // For how long it has been held, if another is waiting now.
    [[nodiscard]] Duration in_the_way_for() const;

   private:
    friend class Turns;

    Turns& turns_;
    size_t weight_;
    std::function<void()> on_granted_;
    std::optional<Clock::time_point> granted_at_;
    Pending announcement_;
  };

  Turns(Loop& loop, size_t room) : loop_(loop), room_(room) {}
  Turns(const Turns&) = delete;

 private:
  void grant(Turn& turn);

  Loop& loop_;
  const size_t room_;
  size_t used_ = 0;
  std::list<Turn*> waiting_;
};

}  // namespace entomb
