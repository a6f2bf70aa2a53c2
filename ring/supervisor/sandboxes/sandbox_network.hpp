#pragma once

#include "ring/proxy/forward.hpp"
#include "ring/proxy/proxy.hpp"
#include "ring/supervisor/commands/command.hpp"

namespace entomb {

// A port of an open sandbox that is to be reached from the host's loopback.
struct ForwardOrder {
  uint64_t port = 0;
  uint64_t local_port = 0;       // With 0, the kernel chooses.
  std::function<void()> on_end;  // Called if it ends with the sandbox.
};

// All that connects one sandbox: its way out, its place in a group, and its forwarded ports.
class SandboxNetwork {
 public:
  static constexpr size_t most_forwards = 32;

  SandboxNetwork(JobServices& services, Command& main, InitLink& init, std::function<void(bool)> set_in_use);

  // Returns its number there.
  Result<uint16_t> join_group();
  // Once the sandbox has been built. So many connections have their fds in its budget.
  Result<> open(Proxy::Sockets sockets, const std::vector<std::string>& allow, size_t reserved,
                Traffic::Listener listener);
  Result<> set_rules(const std::vector<std::string>& allow);
  // Returns the local port.
  Result<uint16_t> forward(ForwardOrder order);
  void stop_forwarding(uint16_t local_port) { forwards_.erase(local_port); }
  // For the reports of the main command.
  void take_report(const wire::Report& report, PassedFds& fds);
  // Its processes are dead. This ends the forwards, and tells those who have one.
  void close_to_visitors();
  // As in Proxy.
  void drain(Loop::Callback on_drained) { proxy_ ? proxy_->drain(std::move(on_drained)) : on_drained(); }
  void report() const {
    if (proxy_) proxy_->report(main_.result());
  }

 private:
  struct Forwarded {
    std::unique_ptr<Forward> forward;
    std::function<void()> on_end;
  };

  Result<> need_plumbing();
  [[nodiscard]] FdLender lender() const;

  JobServices& services_;
  Command& main_;
  std::shared_ptr<Plumbing> plumbing_;
  Inside inside_;
  std::unique_ptr<Groups::Membership> membership_;
  std::optional<Proxy> proxy_;
  std::map<uint16_t, Forwarded> forwards_;  // By local port.
};

}  // namespace entomb
