#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/base/result.hpp"
#include "ring/loop/ticket.hpp"

namespace entomb {

// Does a piece of work once for all who ask for it while it is under way. It keeps no outcome: whoever asks after the
// end starts the work again.
//
// The work belongs to no one waiter. It goes on for as long as any of them holds its ticket, and is cancelled when the
// last one is dropped. A waiter's callbacks may drop any ticket, and may join any flight. Tickets may outlive this.
template <class Outcome, class News = std::monostate>
class SingleFlight {
 public:
  struct Waiter {
    std::function<void(const Outcome&)> on_outcome;
    std::function<void(const News&)> on_news;  // May be empty. It misses what was told before it joined.
  };

  // What the work reports to. It outlives the work's ticket, but either call below may end both.
  class Flight : public std::enable_shared_from_this<Flight> {
   public:
    void tell(const News& news) {
      for_each_waiter([&](const Waiter& waiter) {
        if (waiter.on_news) waiter.on_news(news);
      });
    }

    void finish(const Outcome& outcome) {
      require(!std::exchange(is_finished_, true), "a flight finished twice");
      for_each_waiter([&](const Waiter& waiter) { waiter.on_outcome(outcome); });
    }

    [[nodiscard]] size_t waiters() const { return waiters_.size(); }

   private:
    friend class SingleFlight;

    // Callbacks may add and remove waiters, so this goes by their numbers, and holds on to what it is using.
    void for_each_waiter(const std::function<void(const Waiter&)>& call) {
      const auto self = this->shared_from_this();
      const uint64_t end = joined_;
      for (auto next = waiters_.begin(); next != waiters_.end() && next->first < end;) {
        const auto [number, waiter] = *next;
        call(*waiter);
        next = waiters_.upper_bound(number);
      }
    }

    std::map<uint64_t, std::shared_ptr<const Waiter>> waiters_;  // In the order in which they joined.
    uint64_t joined_ = 0;
    bool is_finished_ = false;
    Ticket work_;
  };

  // Calls `start` unless work with this key is under way. That returns the ticket of the work, and may finish at once.
  Ticket join(const std::string& key, Waiter waiter, const std::function<Ticket(Flight&)>& start) {
    std::erase_if(flights_, [](const auto& entry) { return !is_open(entry.second.lock()); });
    std::shared_ptr<Flight> flight = flights_[key].lock();
    const bool is_first = flight == nullptr;
    if (is_first) flights_[key] = flight = std::make_shared<Flight>();
    const uint64_t number = flight->joined_++;
    flight->waiters_[number] = std::make_shared<const Waiter>(std::move(waiter));
    if (is_first) flight->work_ = start(*flight);
    return Ticket([flight, number] { flight->waiters_.erase(number); });
  }

  [[nodiscard]] bool is_under_way(const std::string& key) const {
    const auto found = flights_.find(key);
    return found != flights_.end() && is_open(found->second.lock());
  }

 private:
  static bool is_open(const std::shared_ptr<Flight>& flight) { return flight && !flight->is_finished_; }

  std::map<std::string, std::weak_ptr<Flight>> flights_;
};

}  // namespace entomb
