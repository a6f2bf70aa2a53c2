// Opens a sandbox's only way out.

#include "ring/supervisor/steps/lists.hpp"
#include "sandbox/supervisor/reports/explain.hpp"

namespace entomb {
namespace {

// A job is sure of all its connections, and of its lookups. There can be far more open sandboxes than jobs, so each is
// sure of one, and borrows the rest.
size_t reserved_places(const Request& request, const Plan& plan) {
  return plan.kind == RequestKind::sandbox ? 1 : request.limits.connections + 1;
}

class OpenProxy final : public Step {
 public:
  using Step::Step;
  static std::optional<StepNeeds> needs(const Request& request, const Plan& plan) {
    if (plan.network == Plan::Network::none) return std::nullopt;
    return StepNeeds{.held_fds = Proxy::fds_for(reserved_places(request, plan))};
  }

 private:
  void begin() override {
    const Result<> opened = open();
    opened ? done() : fail(Verdict::refused, opened.error());
  }

  Result<> open() {
    if (const int error = context_.built.why_not_intercepted.error; error != 0) {
      const Error lack = lack_of_interception(error);
      if (plan().network == Plan::Network::group) return lack.with_field("network.group");
      if (request().network.no_variables) return lack.with_field("network.no_variables");
      warning_ = "only programs that use $https_proxy have a network, since " + lack.message;
    }
    ENTOMB_TRY(context_.need_network().open(std::move(context_.built.sockets),
                                            context_.changed_rules.value_or(request().network.allow),
                                            reserved_places(request(), plan()), listener()));
    return check_command(context_.main);
  }

  [[nodiscard]] Traffic::Listener listener() const {
    return {.on_new_entry =
                [&main = context_.main](const NetworkUse& use) {
                  main.announce_start();
                  if (main.hooks().on_target) main.hooks().on_target(use);
                },
            .on_trouble =
                [&open = context_.open](const NetworkUse& use) {
                  if (open) open->note_trouble(use);
                },
            .on_limit =
                [&open = context_.open](const char* limit) {
                  if (open) open->note_limit(limit);
                }};
  }

  Result<> check_command(Command& command) override {
    if (!warning_.empty()) command.result().warnings.push_back(warning_);
    return success();
  }

  std::string warning_;
};

}  // namespace

constinit const StepKind steps::open_proxy = StepKind::of<OpenProxy>("setup");

}  // namespace entomb
