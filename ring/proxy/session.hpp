#pragma once

#include <list>
#include <optional>

#include "ring/loop/ticket.hpp"
#include "ring/proxy/pump.hpp"

namespace entomb {

// So that the other side takes no part for the whole, and nothing lingers.
void reset_on_close(const Fd& socket);

// One connection that the supervisor carries: a client's socket, a server's, and a pump each way. Each kind of session
// has its own way to get the two.
class Session {
 public:
  Session() = default;
  Session(const Session&) = delete;
  // Resets a connection that has not ended.
  virtual ~Session();

  // It may end, and so be destroyed, before this returns.
  virtual void start() = 0;
  // The sandbox's rules have changed.
  virtual void judge_again() {}

 protected:
  // Makes the pumps, which have yet to be set going.
  void join(Pump::Parts parts);
  void flow_both_ways(NetworkUse& use);
  // For when neither side has anything cut short.
  void end_gently();
  // Destroys the session.
  void end() { std::exchange(on_end_, {})(); }

  Fd client_;
  Fd server_;
  std::optional<Pump> up_;
  std::optional<Pump> down_;

 private:
  friend class Sessions;
  void half_ended(Pump::End outcome, const Fd& sink);
  void watch_for_departure();
  void drain();

  Loop::Callback on_end_;
  Ticket place_;
  int open_halves_ = 2;
  bool broken_ = false;
  bool has_sent_all_ = false;  // Of the client's.
  bool is_draining_ = false;
  Loop* loop_ = nullptr;
  Pending departure_check_;
};

// Owns sessions until they end.
class Sessions {
 public:
  void start(std::unique_ptr<Session> session, Ticket place);
  void judge_again();
  // Their clients are dead. Each session ends once it has sent all that its client wrote, and `on_drained` is called
  // when none is left. It may be called at once, and must not destroy this.
  void drain(Loop::Callback on_drained);
  void end_all() { sessions_.clear(); }

 private:
  std::list<std::unique_ptr<Session>> sessions_;
  Loop::Callback on_drained_;
};

}  // namespace entomb
