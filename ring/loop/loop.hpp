#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"
#include "core/text/units.hpp"

struct io_uring;
struct io_uring_sqe;

namespace entomb {

class Loop;

// Something that the loop will call back once. Destroying or replacing it withdraws the callback at once, even from
// inside a callback, and its fd may then be closed. It must not outlive its loop.
class [[nodiscard]] Pending {
 public:
  Pending() = default;
  Pending(Pending&& other) noexcept { *this = std::move(other); }
  Pending& operator=(Pending&& other) noexcept;
  ~Pending() { reset(); }

  void reset();
  // Whether the callback is still to come.
  explicit operator bool() const;

 private:
  friend class Loop;
  Pending(Loop* loop, uint32_t slot, uint64_t serial) : loop_(loop), slot_(slot), serial_(serial) {}

  Loop* loop_ = nullptr;
  uint32_t slot_ = 0;
  uint64_t serial_ = 0;
};

// Whether a write to `fd` would return at once.
bool has_room(int fd);

// One io_uring, used only by the thread that made it. The loop owns each operation's buffer until the kernel's last
// completion for it, whatever becomes of the caller.
class Loop {
 public:
  using Callback = std::function<void()>;
  // `result` is a byte count or a negative errno. A write gets its bytes back.
  using Transferred = std::function<void(int result, std::string bytes)>;

  static Result<std::unique_ptr<Loop>> create();
  Loop(const Loop&) = delete;
  ~Loop();

  Pending when_readable(int fd, Callback callback);
  // Closes the fd as soon as the kernel has taken the poll, which then keeps the file. So the wait costs no fd.
  Pending when_readable(Fd fd, Callback callback);
  Pending when_writable(int fd, Callback callback);
  Pending at(Clock::time_point time, Callback callback);
  Pending after(Duration delay, Callback callback) { return at(Clock::now() + delay, std::move(callback)); }
  // For files, and for fds that are shared with other programs and so must stay blocking.
  Pending read(int fd, size_t size, Transferred callback);
  Pending write(int fd, std::string bytes, size_t offset, Transferred callback);

  // Waits until something is due, and makes the callbacks.
  void turn();
  void run_until(const std::function<bool()>& done) {
    while (!done()) turn();
  }

 private:
  friend class Pending;
  using Timers = std::multimap<Clock::time_point, uint32_t>;
  struct Operation {
    uint64_t serial = 0;  // 0 once withdrawn or free.
    Callback callback;
    Transferred transferred;
    std::string buffer;
    bool is_timer = false;
    Timers::iterator timer;
    io_uring_sqe* entry = nullptr;  // Valid while `batch` has not been submitted.
    uint64_t batch = 0;
    int awaits_room = -1;  // The fd of when_writable().
    Duration pause{};
  };

  Loop();
  std::pair<Operation&, Pending> new_operation();
  void free_operation(uint32_t slot);
  io_uring_sqe* new_entry();
  void queue(Operation& operation, const Pending& pending, io_uring_sqe* entry);
  Pending poll(int fd, unsigned events, Callback callback);
  void withdraw(uint32_t slot);
  void enter(bool wait, const Duration* timeout);
  void take_completions();
  bool still_awaits_room(uint32_t slot, int result);
  void finish(uint32_t slot, int result);
  void fire_timers();

  std::unique_ptr<io_uring> ring_;
  std::deque<Operation> operations_;
  std::vector<uint32_t> free_slots_;
  std::deque<std::pair<uint32_t, int>> completed_;
  std::vector<Fd> closed_on_submission_;
  Timers timers_;
  uint64_t serials_ = 0;
  uint64_t batch_ = 1;
  size_t in_kernel_ = 0;
};

}  // namespace entomb
