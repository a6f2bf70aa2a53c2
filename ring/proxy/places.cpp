#include "ring/proxy/places.hpp"

#include "core/base/format.hpp"

namespace entomb {

std::optional<Ticket> Places::take_fds() {
  if (reserved_ == 0) return lender_(fds_of_one);
  --reserved_;
  return Ticket([this] { ++reserved_; });
}

std::optional<Ticket> Places::take() {
  std::optional<Ticket> fds = taken_ < most_ ? take_fds() : std::nullopt;
  if (!fds) return std::nullopt;
  ++taken_;
  return Ticket::keeping_alive(std::move(*fds), Ticket([this] {
                                 --taken_;
                                 serve_after({});
                               }));
}

void Places::ask(Receiver receiver) {
  if (is_closed_) return;
  if (auto place = waiting_.empty() ? take() : std::nullopt) return receiver(std::move(place));
  if (waiting_.size() >= most_waiting) return receiver(std::nullopt);
  waiting_.push_back({std::move(receiver), Clock::now() + std::chrono::seconds(1)});
  if (!serving_) serve_after({});
}

void Places::serve_after(Duration delay) {
  if (!waiting_.empty()) serving_ = loop_.after(delay, [this] { serve_waiters(); });
}

void Places::serve_waiters() {
  while (!waiting_.empty()) {
    std::optional<Ticket> place = take();
    if (!place && Clock::now() < waiting_.front().deadline) break;
    const Receiver receiver = std::move(waiting_.front().receiver);
    waiting_.pop_front();
    receiver(std::move(place));
  }
  serve_after(std::chrono::milliseconds(20));  // Nothing says when there are fds to borrow again.
}

std::string Places::why_none() const {
  if (taken_ >= most_) return formatted("the job has reached its limit of {} connections at once", most_);
  return formatted("the supervisor has no file descriptors for more than these {} connections; raise its ulimit -n",
                   taken_);
}

}  // namespace entomb
