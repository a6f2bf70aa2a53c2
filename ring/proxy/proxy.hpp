#pragma once

#include <list>

#include "ring/proxy/session.hpp"

namespace entomb {

// One job's only way out: an HTTP proxy on a socket that listens inside the job's network namespace, and connects from
// the supervisor's. Destroying it ends every connection.
class Proxy {
 public:
  // The most that it holds: two for each connection, and the listener, the conduit and the resolver's.
  static constexpr size_t fds_for(uint64_t connections) { return 2 * connections + 12; }

  // `listener` is non-blocking.
  static Result<std::unique_ptr<Proxy>> start(Loop& loop, Fd listener, const Request& request,
                                              Traffic::Listener on_target, OwnLoopback own_loopback);
  Proxy(Loop& loop, Fd listener, Conduit conduit, const Request& request, Traffic::Listener on_target,
        OwnLoopback own_loopback);

  OwnLoopback& own_loopback() { return gateway_.own_loopback; }
  // Adds to `network` and `limits_hit`.
  void report(JobResult& result) const;

 private:
  void listen();
  void accept();
  void turn_away();

  Fd listener_;
  size_t most_sessions_;
  bool turned_away_ = false;
  Gateway gateway_;
  std::list<std::optional<Session>> sessions_;
  Pending next_;
};

}  // namespace entomb
