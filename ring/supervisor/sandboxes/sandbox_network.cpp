#include "ring/supervisor/sandboxes/sandbox_network.hpp"

#include "core/base/format.hpp"

namespace entomb {
namespace {

// The supervisor may be root, and its caller is not to gain that right. The sandbox's proxy is for itself alone.
Result<> check_ports(const ForwardOrder& order) {
  if (order.port < 1 || order.port > UINT16_MAX) return invalid_field("port", "must be from 1 to 65535");
  if (order.port == wire::proxy_port || order.port == wire::interception_port)
    return invalid_field("port", formatted("{} is Entomb's own", order.port));
  if (order.local_port != 0 && (order.local_port < 1024 || order.local_port > UINT16_MAX))
    return invalid_field("local_port", "must be from 1024 to 65535");
  return success();
}

}  // namespace

SandboxNetwork::SandboxNetwork(JobServices& services, Command& main, InitLink& init,
                               std::function<void(bool)> set_in_use)
    : services_(services),
      main_(main),
      inside_([&init] { init.send(wire::Instruction::Kind::make_sockets, wire::main_command); },
              std::move(set_in_use)) {}

Result<> SandboxNetwork::need_plumbing() {
  ENTOMB_LET(plumbing_, services_.networks.share_plumbing());
  return success();
}

FdLender SandboxNetwork::lender() const {
  return [this](size_t count) { return services_.lend_fds(main_.request().principal, count); };
}

Result<uint16_t> SandboxNetwork::join_group() {
  const Request& request = main_.request();
  ENTOMB_LET(membership_,
             services_.networks.groups.join(request.principal, request.network.group, request.network.hostname));
  return membership_->number();
}

Result<> SandboxNetwork::open(Proxy::Sockets sockets, const std::vector<std::string>& allow, size_t reserved,
                              Traffic::Listener listener) {
  ENTOMB_TRY(need_plumbing());
  const Request& request = main_.request();
  const std::string& hostname = request.network.hostname;
  std::unique_ptr<Gateway> gateway(
      new Gateway{.loop = services_.loop,
                  .plumbing = *plumbing_,
                  .upstream = services_.networks.upstream,
                  .inside = inside_,
                  .membership = membership_.get(),
                  .hostname = hostname.empty() ? "entomb" : Target::parse(hostname, 1).value().host,
                  .allowed = AllowList(allow),
                  .traffic = Traffic(request.limits.traffic, std::move(listener)),
                  .places = Places(services_.loop, request.limits.connections, reserved, lender())});
  proxy_.emplace(std::move(gateway), std::move(sockets));
  if (membership_) membership_->own().inside = &inside_;
  return success();
}

Result<> SandboxNetwork::set_rules(const std::vector<std::string>& allow) {
  if (proxy_) proxy_->set_rules(allow);
  if (proxy_ || allow.empty()) return success();
  return invalid_field("network.allow", "this sandbox was opened without a network")
      .with_fix("open it with --allow none, to give it rules later");
}

Result<uint16_t> SandboxNetwork::forward(ForwardOrder order) {
  ENTOMB_TRY(check_ports(order));
  if (forwards_.size() >= most_forwards)
    return make_error(ErrorCode::too_large, "the sandbox has its {} forwarded ports", most_forwards);
  ENTOMB_TRY(need_plumbing());
  const Forward::Parts parts{services_.loop, plumbing_->conduit,
                             inside_,        address_of_hostname(membership_.get()),
                             lender(),       main_.request().limits.connections};
  ENTOMB_LET(auto forward,
             Forward::start(parts, static_cast<uint16_t>(order.local_port), static_cast<uint16_t>(order.port)));
  const uint16_t local_port = forward->local_port();
  forwards_[local_port] = {std::move(forward), std::move(order.on_end)};
  return local_port;
}

void SandboxNetwork::take_report(const wire::Report& report, PassedFds& fds) {
  if (report.kind == wire::Report::Kind::sockets) inside_.take({std::move(fds[0]), std::move(fds[1])});
}

void SandboxNetwork::close_to_visitors() {
  if (membership_) membership_->own().inside = nullptr;
  for (auto& [port, forwarded] : std::exchange(forwards_, {})) {
    forwarded.forward.reset();
    if (forwarded.on_end) forwarded.on_end();
  }
}

}  // namespace entomb
