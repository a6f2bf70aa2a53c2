#pragma once

#include <vector>

namespace entomb {

// Feeds a pure state machine. An action can cause an event at once, and that event waits until the actions before it
// are done.
template <class Machine>
class EventQueue {
 public:
  template <class Perform>
  void handle(Machine& machine, typename Machine::Event event, const Perform& perform) {
    events_.push_back(std::move(event));
    if (events_.size() > 1) return;
    for (; !events_.empty(); events_.erase(events_.begin())) {
      for (const auto action : machine.on(events_.front())) perform(action);
    }
  }

 private:
  std::vector<typename Machine::Event> events_;
};

}  // namespace entomb
