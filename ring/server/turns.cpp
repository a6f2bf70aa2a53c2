#include "ring/server/turns.hpp"

namespace entomb {

Turns::Turn::Turn(Turns& turns, size_t weight, std::function<void()> on_granted)
    : turns_(turns), weight_(weight), on_granted_(std::move(on_granted)) {
  if (turns.used_ < turns.room_) {
    turns.grant(*this);
  } else {
    turns.waiting_.push_back(this);
  }
}

Turns::Turn::~Turn() {
  if (!granted()) {
    turns_.waiting_.remove(this);
    return;
  }
  turns_.used_ -= weight_;
  while (!turns_.waiting_.empty() && turns_.used_ < turns_.room_) {
    Turn& next = *turns_.waiting_.front();
    turns_.waiting_.pop_front();
    turns_.grant(next);
    next.announcement_ = turns_.loop_.after({}, std::move(next.on_granted_));
  }
}

Duration Turns::Turn::in_the_way_for() const {
  return granted_at_ && !turns_.waiting_.empty() ? Clock::now() - *granted_at_ : Duration();
}

void Turns::grant(Turn& turn) {
  used_ += turn.weight_;
  turn.granted_at_ = Clock::now();
}

}  // namespace entomb
