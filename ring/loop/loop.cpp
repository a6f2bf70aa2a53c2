#include "ring/loop/loop.hpp"

#include <liburing.h>
#include <poll.h>

#include <algorithm>

#include "core/base/format.hpp"

namespace entomb {
namespace {

// Small, because the ring counts against RLIMIT_MEMLOCK. A full queue is submitted early, and the kernel keeps
// completions that overflow.
constexpr unsigned queue_size = 128;
constexpr unsigned completion_size = 1024;
constexpr uint64_t ignored = ~uint64_t{0} - 1;  // liburing reserves all ones.
constexpr uint64_t current_position = ~uint64_t{0};

// IORING_FEAT_NO_IOWAIT and IORING_ENTER_NO_IOWAIT of Linux 6.15, which older headers lack.
constexpr unsigned has_plain_wait = 1U << 17;
constexpr unsigned plain_wait = 1U << 7;

// Without the flag the kernel books the wait as iowait, and an idle supervisor looks busy. liburing 2.3 cannot pass it.
int wait_for_completion(const io_uring& ring, const Duration* timeout) {
  const int64_t nanoseconds = timeout != nullptr ? timeout->count() : 0;
  const __kernel_timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  io_uring_getevents_arg options{.ts = timeout != nullptr ? reinterpret_cast<uintptr_t>(&limit) : 0};
  const unsigned flags =
      IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | ((ring.features & has_plain_wait) != 0 ? plain_wait : 0);
  return ::io_uring_enter2(static_cast<unsigned>(ring.ring_fd), 0, 1, flags, reinterpret_cast<sigset_t*>(&options),
                           sizeof options);
}

void require_entered(int status) {
  require(status >= 0 || status == -ETIME || status == -EINTR || status == -EBUSY || status == -EAGAIN,
          "io_uring_enter failed");
}

Error explain_setup(int error) {
  const char* fix = error == ENOMEM ? "raise the locked-memory limit (ulimit -l) to 128KiB or more"
                    : error == EINVAL
                        ? "Entomb needs Linux 6.1 or newer"
                        : "set the sysctl kernel.io_uring_disabled to 0, and in a container use a seccomp "
                          "profile that allows io_uring_setup and io_uring_enter";
  return os_error("cannot set up io_uring", error, ErrorCode::control_unavailable).with_fix(fix);
}

}  // namespace

bool has_room(int fd) {
  pollfd query{fd, POLLOUT, 0};
  return ::poll(&query, 1, 0) > 0;
}

Pending& Pending::operator=(Pending&& other) noexcept {
  reset();
  loop_ = std::exchange(other.loop_, nullptr);
  slot_ = other.slot_;
  serial_ = other.serial_;
  return *this;
}

Pending::operator bool() const { return loop_ != nullptr && loop_->operations_[slot_].serial == serial_; }

void Pending::reset() {
  const bool waiting = static_cast<bool>(*this);
  Loop* const loop = std::exchange(loop_, nullptr);
  if (waiting) loop->withdraw(slot_);
}

Loop::Loop() = default;

Result<std::unique_ptr<Loop>> Loop::create() {
  auto ring = std::make_unique<io_uring>();
  io_uring_params parameters{};
  parameters.flags =
      IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
  parameters.cq_entries = completion_size;
  if (const int status = ::io_uring_queue_init_params(queue_size, ring.get(), &parameters); status < 0) {
    return explain_setup(-status);
  }
  std::unique_ptr<Loop> loop(new Loop);
  loop->ring_ = std::move(ring);
  return loop;
}

Loop::~Loop() {
  for (const Operation& operation : operations_) require(operation.serial == 0, "a Pending outlives its loop");
  while (in_kernel_ > 0) {
    enter(true, nullptr);
    take_completions();
  }
  ::io_uring_queue_exit(ring_.get());
}

std::pair<Loop::Operation&, Pending> Loop::new_operation() {
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<uint32_t>(operations_.size()));
    operations_.emplace_back();
  }
  const uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  operations_[slot].serial = ++serials_;
  return {operations_[slot], Pending(this, slot, serials_)};
}

void Loop::free_operation(uint32_t slot) {
  // What a callback captured may use the loop as it is destroyed, so that comes last.
  const Operation old = std::exchange(operations_[slot], {});
  if (old.is_timer) timers_.erase(old.timer);
  free_slots_.push_back(slot);
}

io_uring_sqe* Loop::new_entry() {
  while (::io_uring_sq_space_left(ring_.get()) == 0) {
    enter(false, nullptr);
    take_completions();
  }
  return ::io_uring_get_sqe(ring_.get());
}

void Loop::queue(Operation& operation, const Pending& pending, io_uring_sqe* entry) {
  ::io_uring_sqe_set_data64(entry, pending.slot_);
  operation.entry = entry;
  operation.batch = batch_;
  ++in_kernel_;
}

Pending Loop::poll(int fd, unsigned events, Callback callback) {
  auto [operation, pending] = new_operation();
  operation.callback = std::move(callback);
  if (events == POLLOUT) operation.awaits_room = fd;
  io_uring_sqe* const entry = new_entry();
  ::io_uring_prep_poll_add(entry, fd, events);
  queue(operation, pending, entry);
  return std::move(pending);
}

Pending Loop::when_readable(int fd, Callback callback) { return poll(fd, POLLIN, std::move(callback)); }
Pending Loop::when_writable(int fd, Callback callback) { return poll(fd, POLLOUT, std::move(callback)); }

Pending Loop::when_readable(Fd fd, Callback callback) {
  Pending pending = poll(fd.get(), POLLIN, std::move(callback));
  closed_on_submission_.push_back(std::move(fd));
  return pending;
}

Pending Loop::at(Clock::time_point time, Callback callback) {
  auto [operation, pending] = new_operation();
  operation.callback = std::move(callback);
  operation.is_timer = true;
  operation.timer = timers_.emplace(time, pending.slot_);
  return std::move(pending);
}

Pending Loop::read(int fd, size_t size, Transferred callback) {
  auto [operation, pending] = new_operation();
  operation.transferred = std::move(callback);
  operation.buffer.resize(size);
  io_uring_sqe* const entry = new_entry();
  ::io_uring_prep_read(entry, fd, operation.buffer.data(), static_cast<unsigned>(size), current_position);
  if (::isatty(fd) != 0) entry->flags |= IOSQE_ASYNC;  // A terminal ignores the kernel's own request not to wait.
  queue(operation, pending, entry);
  return std::move(pending);
}

Pending Loop::write(int fd, std::string bytes, size_t offset, Transferred callback) {
  auto [operation, pending] = new_operation();
  operation.transferred = std::move(callback);
  operation.buffer = std::move(bytes);
  const auto size = static_cast<unsigned>(std::min<size_t>(operation.buffer.size() - offset, size_t{1} << 20));
  io_uring_sqe* const entry = new_entry();
  ::io_uring_prep_write(entry, fd, operation.buffer.data() + offset, size, current_position);
  queue(operation, pending, entry);
  return std::move(pending);
}

void Loop::withdraw(uint32_t slot) {
  Operation& operation = operations_[slot];
  if (operation.is_timer) return free_operation(slot);
  operation.serial = 0;
  if (operation.batch == batch_) {
    // The kernel has not seen it, and by the time it does the fd's number may belong to another file.
    ::io_uring_prep_nop(operation.entry);
    ::io_uring_sqe_set_data64(operation.entry, slot);
  } else if (operation.entry != nullptr) {
    // The slot is reused only after its completion, and so by an entry that comes after this one.
    io_uring_sqe* const entry = new_entry();
    ::io_uring_prep_cancel64(entry, slot, 0);
    entry->flags |= IOSQE_CQE_SKIP_SUCCESS;
    ::io_uring_sqe_set_data64(entry, ignored);
  }
  const Callback callback = std::exchange(operation.callback, {});
  const Transferred transferred = std::exchange(operation.transferred, {});
}

void Loop::enter(bool wait, const Duration* timeout) {
  const size_t completed_before = completed_.size();
  if (!wait || ::io_uring_sq_ready(ring_.get()) > 0) require_entered(::io_uring_submit_and_get_events(ring_.get()));
  // Short of memory, the kernel can take only some of the entries.
  while (::io_uring_sq_ready(ring_.get()) > 0) {
    take_completions();
    ::io_uring_submit_and_get_events(ring_.get());
  }
  ++batch_;
  closed_on_submission_.clear();
  if (wait && completed_.size() == completed_before && ::io_uring_cq_ready(ring_.get()) == 0) {
    require_entered(wait_for_completion(*ring_, timeout));
  }
}

void Loop::take_completions() {
  unsigned head = 0;
  unsigned count = 0;
  io_uring_cqe* completion = nullptr;
  io_uring_for_each_cqe(ring_.get(), head, completion) {
    ++count;
    if (completion->user_data == ignored) continue;
    const auto slot = static_cast<uint32_t>(completion->user_data);
    operations_[slot].entry = nullptr;
    operations_[slot].batch = 0;
    completed_.emplace_back(slot, completion->res);
    --in_kernel_;
  }
  ::io_uring_cq_advance(ring_.get(), count);
}

// io_uring ends any poll of a socket at once if its peer has shut its sending side. The wait then goes on as a timer.
bool Loop::still_awaits_room(uint32_t slot, int result) {
  Operation& operation = operations_[slot];
  if (operation.serial == 0 || operation.awaits_room < 0 || (result != POLLRDHUP && !operation.is_timer)) return false;
  if (has_room(operation.awaits_room)) return false;
  if (std::exchange(operation.is_timer, true)) timers_.erase(operation.timer);
  operation.pause =
      std::clamp<Duration>(2 * operation.pause, std::chrono::microseconds(100), std::chrono::milliseconds(100));
  operation.timer = timers_.emplace(Clock::now() + operation.pause, slot);
  return true;
}

void Loop::finish(uint32_t slot, int result) {
  if (still_awaits_room(slot, result)) return;
  Operation& operation = operations_[slot];
  const Callback callback = std::exchange(operation.callback, {});
  const Transferred transferred = std::exchange(operation.transferred, {});
  std::string buffer = std::move(operation.buffer);
  free_operation(slot);
  if (callback) callback();
  if (transferred) transferred(result, std::move(buffer));
}

void Loop::fire_timers() {
  // A timer that a callback sets for now is later than this, so it waits for the next turn and cannot starve I/O.
  const auto now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first < now) finish(timers_.begin()->second, 0);
}

void Loop::turn() {
  const Duration until_timer = timers_.empty() ? Duration::max() : timers_.begin()->first - Clock::now();
  enter(completed_.empty() && until_timer > Duration::zero(), timers_.empty() ? nullptr : &until_timer);
  take_completions();
  fire_timers();
  for (size_t count = completed_.size(); count > 0; --count) {
    const auto [slot, result] = completed_.front();
    completed_.pop_front();
    finish(slot, result);
    if (count % 16 == 0) fire_timers();  // A long batch must not delay a deadline.
  }
}

}  // namespace entomb
