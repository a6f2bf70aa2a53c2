#include "ring/loop/writer.hpp"

#include <sys/stat.h>

namespace entomb {

Writer::Writer(Loop& loop, int fd, Loop::Callback on_progress)
    : loop_(loop), fd_(fd), on_progress_(std::move(on_progress)) {
  struct stat status{};
  if (::fstat(fd, &status) < 0 || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) return;
  // io_uring does not lock a file's offset, so it would overwrite what others write through the same open file; and a
  // terminal ignores its request not to wait. These get write(2) on a thread.
  auto thread = Workers::create(loop, 1);
  if (thread) thread_ = std::move(thread.value());
  if (!thread) error_ = EMFILE;
}

void Writer::write(std::string bytes) {
  if (error_ != 0 || bytes.empty()) return;
  const bool idle = backlog_ == 0;
  backlog_ += bytes.size();
  // The front of the queue is with the kernel. Small pieces behind it share a write.
  if (queue_.size() > 1 && queue_.back().size() + bytes.size() <= size_t{64} << 10) {
    queue_.back() += bytes;
  } else {
    queue_.push_back(std::move(bytes));
  }
  if (idle) send(0);
}

void Writer::send(size_t offset) {
  if (thread_) {
    return thread_->run(
        [fd = fd_, bytes = std::move(queue_.front()), offset]() mutable {
          const ssize_t written = ::write(fd, bytes.data() + offset, bytes.size() - offset);
          return std::pair(written < 0 ? -errno : static_cast<int>(written), std::move(bytes));
        },
        [this, offset](std::pair<int, std::string> outcome) {
          sent(outcome.first, std::move(outcome.second), offset);
        });
  }
  pending_ = loop_.write(fd_, std::move(queue_.front()), offset,
                         [this, offset](int result, std::string bytes) { sent(result, std::move(bytes), offset); });
}

void Writer::sent(int result, std::string bytes, size_t offset) {
  queue_.front() = std::move(bytes);
  if (result == -EAGAIN || result == -EINTR) {
    pending_ = loop_.when_writable(fd_, [this, offset] { send(offset); });
    return;
  }
  if (result < 0) {
    error_ = -result;
    queue_.clear();
    backlog_ = 0;
  } else {
    backlog_ -= static_cast<size_t>(result);
    offset += static_cast<size_t>(result);
    if (offset == queue_.front().size()) {
      queue_.pop_front();
      offset = 0;
    }
    if (!queue_.empty()) send(offset);
  }
  if (on_progress_) on_progress_();
}

}  // namespace entomb
