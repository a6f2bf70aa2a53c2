#include "ring/supervisor/commands/stdout_spooler.hpp"

namespace entomb {
namespace {

// Less than this waits for more, or for the job's end.
constexpr size_t least_to_flush = size_t{256} << 10;
constexpr size_t most_unflushed = size_t{1} << 20;

}  // namespace

StdoutSpooler::StdoutSpooler(Loop& loop, Workers& workers, Quarantine& store, const Request& request,
                             std::function<void()> on_overflow)
    : workers_(workers),
      lane_(request.principal),
      room_(request.limits.artifacts.bytes),
      on_overflow_(std::move(on_overflow)),
      pipe_(loop) {
  const auto owner = workers.share(std::make_unique<Spool>(store));
  spool_ = {owner, owner->get()};
}

void StdoutSpooler::start(Fd pipe) {
  pipe_.open(std::move(pipe), [this](std::string_view bytes) { take(bytes); });
}

void StdoutSpooler::take(std::string_view bytes) {
  const std::string_view fitting = bytes.substr(0, room_);
  room_ -= fitting.size();
  spool_->add(fitting);
  regulate();
  if (fitting.size() < bytes.size() && on_overflow_) std::exchange(on_overflow_, {})();
}

void StdoutSpooler::regulate() {
  const size_t backlog = spool_->backlog();
  pipe_.set_paused(backlog >= most_unflushed);
  if (backlog < least_to_flush || std::exchange(is_flushing_, true)) return;
  const auto flush = [spool = spool_](const std::stop_token&) {
    spool->flush();
    return true;
  };
  const auto go_on = [this](bool) {
    is_flushing_ = false;
    regulate();
  };
  flush_ = workers_.start_if(true, flush, go_on, lane_);
}

std::shared_ptr<Spool> StdoutSpooler::hand_over() {
  flush_.reset();
  return std::move(spool_);
}

}  // namespace entomb
