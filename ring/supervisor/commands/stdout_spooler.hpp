#pragma once

#include "core/store/spool.hpp"
#include "ring/loop/workers.hpp"
#include "ring/supervisor/commands/output_pipe.hpp"

namespace entomb {

// Carries a job's stdout to a spool, for `stdout_artifact`. A slow disk slows the job down, and fills no memory.
class StdoutSpooler {
 public:
  // `on_overflow` is called once, if the job prints more than the request's `artifacts` limit.
  StdoutSpooler(Loop& loop, Workers& workers, Quarantine& store, const Request& request,
                std::function<void()> on_overflow);
  StdoutSpooler(const StdoutSpooler&) = delete;

  void start(Fd pipe);
  // Takes what is left in the pipe, and closes it.
  void drain() { pipe_.drain(); }
  [[nodiscard]] const OutputPipe& pipe() const { return pipe_; }
  [[nodiscard]] bool overflowed() const { return !on_overflow_; }
  // After drain(). Whoever drops it last has it destroyed off the loop.
  std::shared_ptr<Spool> hand_over();

 private:
  void take(std::string_view bytes);
  void regulate();

  Workers& workers_;
  std::string lane_;
  uint64_t room_;
  std::function<void()> on_overflow_;
  std::shared_ptr<Spool> spool_;
  OutputPipe pipe_;
  Ticket flush_;
  bool is_flushing_ = false;
};

}  // namespace entomb
