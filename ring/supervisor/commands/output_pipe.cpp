#include "ring/supervisor/commands/output_pipe.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>

namespace entomb {
namespace {
constexpr size_t largest_pipe = size_t{256} << 10;
}

void OutputPipe::open(Fd pipe, Handler handler, std::function<void()> on_end_of_file) {
  close();
  pipe_ = std::move(pipe);
  handler_ = std::move(handler);
  on_end_of_file_ = std::move(on_end_of_file);
  watch();
}

void OutputPipe::switch_to_terminal(Fd master) {
  is_terminal_ = true;
  open(std::move(master), handler_, on_end_of_file_);
}

void OutputPipe::set_paused(bool paused) {
  paused_ = paused;
  watch();
}

void OutputPipe::watch() {
  if (!pipe_ || paused_ || readable_) return;
  readable_ = loop_.when_readable(pipe_.get(), [this] {
    // A few reads save a flood most of its turns, and still take well under a millisecond.
    for (int reads = 0; reads < 4 && !paused_ && pipe_ && read_some() >= wire::first_pipe_size;) ++reads;
    if (!pipe_ && on_end_of_file_) return on_end_of_file_();
    watch();
  });
}

size_t OutputPipe::read_some(size_t most) {
  // On some processors the kernel copies several times more slowly to an address just past the start of a page.
  struct alignas(4096) Buffer : std::array<char, largest_pipe> {};
  static thread_local const auto buffer = std::make_unique_for_overwrite<Buffer>();
  const ssize_t count = ::read(pipe_.get(), buffer->data(), std::min(buffer->size(), most));
  if (count == 0 || (count < 0 && errno != EAGAIN)) close();
  if (count <= 0) return 0;
  const auto size = static_cast<size_t>(count);
  if (size >= grow_at_ / 2 && grow_at_ < largest_pipe) {
    grow_at_ *= 4;
    ::fcntl(pipe_.get(), F_SETPIPE_SZ, grow_at_);  // Past the user's quota it stays as it is.
  }
  last_output_ = Clock::now();
  handler_({buffer->data(), size});
  return size;
}

Fd OutputPipe::drain() {
  int waiting = 0;
  if (pipe_) ::ioctl(pipe_.get(), FIONREAD, &waiting);
  if (is_terminal_) waiting = largest_pipe;  // A terminal counts only the first of its two buffers.
  for (auto left = static_cast<size_t>(waiting); pipe_ && left > 0;) {
    const size_t count = read_some(left);
    left = count > 0 ? left - count : 0;
  }
  readable_.reset();
  return std::move(pipe_);
}

void OutputPipe::close() {
  readable_.reset();
  pipe_.reset();
}

}  // namespace entomb
