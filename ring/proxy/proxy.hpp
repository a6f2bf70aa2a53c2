#pragma once

#include "ring/proxy/acceptor.hpp"
#include "ring/proxy/interceptor.hpp"
#include "sandbox/wire/network.hpp"

namespace entomb {

// One sandbox's only way out. It serves sockets that lie inside the sandbox's network namespace, and connects from the
// supervisor's. Destroying it ends every connection.
class Proxy {
 public:
  using Sockets = std::array<Fd, wire::network_socket_count>;

  // What it holds, if so many connections, or lookups, are to be sure of their fds.
  static constexpr size_t fds_for(size_t reserved_places) {
    return wire::network_socket_count + Places::fds_of_one * reserved_places;
  }

  // Without the sockets for interception, it is an HTTP proxy alone.
  Proxy(std::unique_ptr<Gateway> gateway, Sockets sockets);
  Proxy(const Proxy&) = delete;
  ~Proxy() { sessions_.end_all(); }

  // Resets the connections that the new rules forbid.
  void set_rules(const std::vector<std::string>& allow);
  // The sandbox's processes are dead. It sends what they have written, and then calls back, perhaps at once.
  void drain(Loop::Callback on_drained);
  // Adds to `network`, `limits_hit` and `warnings`.
  void report(JobResult& result) const;

 private:
  void turn_away(const Fd& listener);

  std::unique_ptr<Gateway> gateway_;
  Sessions sessions_;
  Acceptor acceptor_;
  std::optional<Interceptor> interceptor_;
};

}  // namespace entomb
