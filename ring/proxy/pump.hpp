#pragma once

#include "core/base/fd.hpp"
#include "ring/loop/loop.hpp"
#include "ring/proxy/traffic.hpp"

namespace entomb {

// A pipe through which bytes move between sockets without being copied. It is empty between turns, so pumps share it.
struct Conduit {
  static constexpr size_t size = size_t{256} << 10;
  static Result<Conduit> make();

  Fd out;
  Fd in;
};

// Moves bytes one way between two non-blocking sockets, which it does not own. SIGPIPE must be blocked or ignored.
class Pump {
 public:
  struct Parts {
    Loop& loop;
    const Conduit& conduit;
    Traffic& traffic;
  };
  enum class End {
    whole,      // The source ended, and all of it has been sent.
    cut,        // The source was reset, or the traffic limit reached. All that came before has been sent.
    sink_gone,  // What the sink itself sent can still be read.
  };
  // It may destroy the pump.
  using Ended = std::function<void(End)>;

  Pump(Parts parts, int from, int to, Ended on_end) : parts_(parts), from_(from), to_(to), on_end_(std::move(on_end)) {}

  // Writes these, which the caller has counted, and then calls `then` in a later turn.
  void send(std::string bytes, Loop::Callback then);
  // Moves all that comes, and adds it to `count`.
  void flow(uint64_t& count);
  // The same, from when there is something to read.
  void await(uint64_t& count) {
    pending_ = parts_.loop.when_readable(from_, [this, &count] { flow(count); });
  }

 private:
  void copy_some(uint64_t& count);
  void flush(End outcome);
  void end(End outcome) { std::exchange(on_end_, {})(outcome); }

  Parts parts_;
  int from_;
  int to_;
  Ended on_end_;
  Pending pending_;
};

}  // namespace entomb
