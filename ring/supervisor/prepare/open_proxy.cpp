// Serves a job's only way out, from its start until its last process is dead.

#include "ring/proxy/proxy.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

class OpenProxy final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    if (plan.network == Plan::Network::none) return std::nullopt;
    return StepNeeds{.held_fds = Proxy::fds_for(request.limits.connections)};
  }

 private:
  void begin() override {
    OwnLoopback own_loopback([this] { context_.init.send(wire::Instruction::Kind::make_sockets, wire::main_command); });
    const auto on_target = [&main = context_.main](const NetworkUse& use) {
      main.announce_start();
      if (main.hooks().on_target) main.hooks().on_target(use);
    };
    auto proxy =
        Proxy::start(services().loop, std::move(context_.built.proxy), request(), on_target, std::move(own_loopback));
    if (!proxy) return fail(Verdict::refused, proxy.error());
    proxy_ = std::move(proxy.value());
    done();
  }

  void note_report(const wire::Report& report, PassedFds& fds) override {
    if (proxy_ && report.kind == wire::Report::Kind::sockets)
      proxy_->own_loopback().take({std::move(fds[0]), std::move(fds[1])});
  }

  void note_main_ended() override {
    if (proxy_) std::exchange(proxy_, {})->report(result());
  }

  std::unique_ptr<Proxy> proxy_;
};

}  // namespace

constinit const StepKind steps::open_proxy = StepKind::of<OpenProxy>();

}  // namespace entomb
