// An io_uring in virtual time, in place of liburing's four calls. Its queues are tiny, it takes entries in part, and it
// posts completions late and in any order.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <liburing.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/fd.hpp"
#include "tests/simulation/world.hpp"

namespace entomb::simulation {
namespace {

class Ring {
 public:
  explicit Ring(io_uring& ring) {
    ring = {};
    ring.features = world_.one_in(2) ? 1U << 17 : 0;  // IORING_FEAT_NO_IOWAIT
    ring.sq.khead = &submitted_;
    ring.sq.sqes = entries_.data();
    ring.sq.ring_entries = entry_count;
    ring.sq.ring_mask = entry_count - 1;
    ring.sq.ring_ptr = this;
    ring.cq.khead = &consumed_;
    ring.cq.ktail = &posted_;
    ring.cq.cqes = completions_.data();
    ring.cq.ring_entries = completion_count;
    ring.cq.ring_mask = completion_count - 1;
  }
  ~Ring() { EXPECT_EQ(polls_.size(), 0U) << "operations are still in flight"; }
  static Ring& of(io_uring* ring) { return *static_cast<Ring*>(ring->sq.ring_ptr); }

  int enter(const io_uring& ring, Clock::time_point limit) {
    while (submitted_ != ring.sq.sqe_tail) {
      if (world_.one_in(40)) return -EAGAIN;
      take(entries_[submitted_++ % entry_count]);
    }
    if (world_.one_in(100)) return -EINTR;
    // Time passes in every call. Now and then the supervisor is stopped for longer than a job's deadline.
    for (const auto until = world_.now() + (world_.one_in(2000) ? 3s : 1us); world_.step(until);) {
    }
    do {
      finish_polls();
    } while (finished_.empty() && world_.step(limit));
    if (finished_.empty()) return -ETIME;
    do {
      std::swap(finished_[world_.below(finished_.size())], finished_.back());
      if (posted_ - consumed_ == completion_count) return -EBUSY;
      io_uring_cqe& completion = completions_[posted_++ % completion_count];
      std::tie(completion.user_data, completion.res) = finished_.back();
      finished_.pop_back();
    } while (!finished_.empty() && !world_.one_in(4));
    return 0;
  }

 private:
  static constexpr unsigned entry_count = 8;
  static constexpr unsigned completion_count = 8;
  struct Poll {
    uint64_t tag;
    Fd file;  // As in the kernel, it keeps the file open.
    short events;
  };

  void take(const io_uring_sqe& entry) {
    if (entry.opcode == IORING_OP_POLL_ADD) {
      polls_.push_back(
          {entry.user_data, Fd(::fcntl(entry.fd, F_DUPFD_CLOEXEC, 0)), static_cast<short>(entry.poll32_events)});
      EXPECT_TRUE(polls_.back().file) << "a poll of a closed fd";
    } else if (entry.opcode == IORING_OP_ASYNC_CANCEL) {
      if (world_.one_in(2)) finish_polls();
      const bool found = std::erase_if(polls_, [&](const Poll& poll) { return poll.tag == entry.addr; }) > 0;
      finished_.emplace_back(found ? entry.addr : entry.user_data, found ? -ECANCELED : -ENOENT);
    } else {
      EXPECT_EQ(entry.opcode, IORING_OP_NOP);
      finished_.emplace_back(entry.user_data, 0);
    }
  }

  void finish_polls() {
    std::vector<pollfd> states;
    states.reserve(polls_.size());
    for (const Poll& poll : polls_) states.push_back({poll.file.get(), poll.events, 0});
    ::poll(states.data(), states.size(), 0);
    for (size_t i = states.size(); i-- > 0;) {
      if (states[i].revents == 0) continue;
      finished_.emplace_back(polls_[i].tag, states[i].revents);
      polls_.erase(polls_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }

  World& world_ = *World::current();
  std::array<io_uring_sqe, entry_count> entries_{};
  std::vector<io_uring_cqe> completions_{completion_count};
  unsigned submitted_ = 0;
  unsigned posted_ = 0;
  unsigned consumed_ = 0;
  std::vector<Poll> polls_;
  std::vector<std::pair<uint64_t, int>> finished_;
};

}  // namespace
}  // namespace entomb::simulation

using entomb::simulation::Ring;

namespace {
io_uring* only_ring = nullptr;  // A wait names its ring by an fd, which this one does not have.
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int io_uring_queue_init_params(unsigned, io_uring* ring, io_uring_params*) {
  ring->sq.ring_ptr = new Ring(*ring);
  only_ring = ring;
  return 0;
}

void io_uring_queue_exit(io_uring* ring) { delete &Ring::of(ring); }

int io_uring_submit_and_get_events(io_uring* ring) { return Ring::of(ring).enter(*ring, entomb::Clock::now()); }

int io_uring_enter2(unsigned, unsigned, unsigned, unsigned flags, sigset_t* options, size_t) {
  using namespace std::chrono;
  io_uring* const ring = only_ring;
  EXPECT_EQ((flags & 1U << 7) != 0, ring->features != 0) << "IORING_ENTER_NO_IOWAIT goes to each kernel that has it";
  const auto* const timeout = std::bit_cast<__kernel_timespec*>(reinterpret_cast<io_uring_getevents_arg*>(options)->ts);
  const auto start = entomb::Clock::now();
  const auto patience = timeout != nullptr ? seconds(timeout->tv_sec) + nanoseconds(timeout->tv_nsec) : hours(1);
  const int status = Ring::of(ring).enter(*ring, start + patience);
  entomb::require(status != -ETIME || timeout != nullptr, "the loop waits for what will never come");
  return status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
