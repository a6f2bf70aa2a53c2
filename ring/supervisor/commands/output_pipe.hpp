#pragma once

#include "core/base/fd.hpp"
#include "ring/loop/loop.hpp"
#include "sandbox/wire/wire.hpp"

namespace entomb {

// Reads a job's stdout or stderr. All pipes share one buffer, so an idle one holds none.
class OutputPipe {
 public:
  using Handler = std::function<void(std::string_view bytes)>;

  explicit OutputPipe(Loop& loop) : loop_(loop) {}
  void open(Fd pipe, Handler handler, std::function<void()> on_end_of_file = {});
  [[nodiscard]] bool is_open() const { return static_cast<bool>(pipe_); }
  // After open().
  void switch_to_terminal(Fd master);
  void set_paused(bool paused);
  // Takes what is in the pipe now, paused or not, and gives the pipe up. It does not wait for the end of file, since a
  // background process or a socket's queue can hold a writing end.
  Fd drain();
  // The job's next write gets SIGPIPE.
  void close();
  [[nodiscard]] std::optional<Clock::time_point> last_output() const { return last_output_; }

 private:
  void watch();
  // Returns how many bytes there were.
  size_t read_some(size_t most = SIZE_MAX);

  Loop& loop_;
  Fd pipe_;
  Handler handler_;
  std::function<void()> on_end_of_file_;
  Pending readable_;
  std::optional<Clock::time_point> last_output_;
  size_t grow_at_ = wire::first_pipe_size;
  bool paused_ = false;
  bool is_terminal_ = false;
};

}  // namespace entomb
