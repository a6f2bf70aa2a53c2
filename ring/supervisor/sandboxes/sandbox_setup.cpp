// The steps of a sandbox before its main command.

#include "core/base/format.hpp"
#include "ring/supervisor/sandboxes/sandbox.hpp"
#include "sandbox/supervisor/cgroups/controls.hpp"
#include "sandbox/supervisor/specs/sources.hpp"

namespace entomb {
namespace {

Verdict verdict_of_fetch(const Error& error) {
  const bool is_refusal = error.is(ErrorCode::denied) || error.is(ErrorCode::control_unavailable);
  return is_refusal ? Verdict::refused : Verdict::start_failed;
}

}  // namespace

Result<> Sandbox::check_host() {
  ENTOMB_TRY(services_.launcher.ensure_running());
  missing_ = services_.launcher.missing_controls();
  if (const auto pids = missing_.find(Control::pids); spec_.open && pids != missing_.end()) {
    return make_error(ErrorCode::control_unavailable,
                      "an open sandbox needs the pids controller, to find each command's processes, so that cannot be "
                      "waived: {}",
                      pids->second.cause())
        .with_fix(pids->second.fix);
  }
  return settle_controls(request(), missing_, main_.result());
}

void Sandbox::note_fetch(std::vector<NetworkUse> network) {
  for (NetworkUse& use : network) {
    use.fetch = true;
    if (main_.hooks().on_target) main_.hooks().on_target(use);
    main_.result().network.push_back(std::move(use));
  }
}

void Sandbox::check_out() {
  const auto take = [this](Result<Checkout> checkout, std::vector<NetworkUse> network) {
    JobResult& result = main_.result();
    note_fetch(std::move(network));
    if (!checkout) return main_.fail(verdict_of_fetch(checkout.error()), checkout.error());
    main_.checkout = std::move(checkout.value().files);
    result.commit = std::move(checkout.value().commit);
    std::ranges::move(checkout.value().warnings, std::back_inserter(result.warnings));
    step_done();
  };
  step_ = services_.checkouts.obtain(main_.spec().request, main_.permit(), take);
}

void Sandbox::find_sources() {
  struct Found {
    Result<Sources> sources;
    std::shared_ptr<const TemporaryFolder> scratch;
    JobTrees trees;
  };
  // The scratch folder is shared on the worker, so that it is removed off the loop even if the step is withdrawn.
  auto find = [request = main_.spec().request, seed = spec_, access = main_.file_access(),
               identity = services_.launcher.identity(), &workers = services_.workers, &store = services_.trees.store(),
               pulled = trees_.image](std::stop_token stop) mutable {
    access.stop = std::move(stop);
    Result<JobTrees> trees = find_trees(*request, store, access.access, std::move(pulled));
    if (!trees) return Found{trees.error()};
    if (trees.value().needs_pull) return Found{.sources = Sources(), .trees = std::move(trees.value())};
    std::ranges::move(std::exchange(trees.value().attachments, {}), std::back_inserter(seed.attachments));
    Found found{entomb::find_sources(*request, std::move(seed), access, identity), {}, std::move(trees.value())};
    if (found.sources && found.sources.value().scratch)
      found.scratch = workers.share(std::move(found.sources.value().scratch->folder));
    return found;
  };
  const auto take = [this](Found found) {
    scratch_ = std::move(found.scratch);
    if (!found.sources) return main_.fail(Verdict::refused, found.sources.error());
    if (found.trees.needs_pull) return pull_image();
    trees_ = std::move(found.trees);
    main_.set_defaults(trees_.defaults);
    if (trees_.image) main_.result().image = trees_.image->digest;
    Sources& sources = found.sources.value();
    if (sources.scratch) {
      missing_.merge(sources.scratch->missing);
      if (const auto settled = settle_controls(request(), missing_, main_.result()); !settled)
        return main_.fail(Verdict::refused, settled.error());
    }
    spec_ = std::move(sources.spec);
    step_done();
  };
  const bool blocks = has_host_sources(request()) || uses_trees(request()) || !spec_.attachments.empty();
  step_ = services_.workers.start_if(blocks, std::move(find), take, request().principal);
}

void Sandbox::pull_image() {
  const auto take = [this](Result<Trees::Stored> outcome) {
    const auto pulled = in_field("image", ErrorCode::image_failed, std::move(outcome));
    if (!pulled) return main_.fail(verdict_of_fetch(pulled.error()), pulled.error());
    trees_.image = pulled.value().tree;
    find_sources();
  };
  // The pull may go on for another job after this one has ended.
  const auto is_waiting = std::make_shared<bool>(true);
  const auto if_waiting = [weak = std::weak_ptr(is_waiting)](const auto& hook) {
    return [weak, hook](auto news) {
      if (!weak.expired()) hook(std::move(news));
    };
  };
  Trees::Client client{main_.spec().request, main_.permit()};
  if (main_.hooks().on_progress) client.on_progress = if_waiting(main_.hooks().on_progress);
  client.on_fetch = if_waiting([this](std::vector<NetworkUse> network) { note_fetch(std::move(network)); });
  const auto pull = std::make_shared<Ticket>(services_.trees.pull(std::move(client), request().image, take));
  step_ = Ticket([pull, is_waiting] {});
}

void Sandbox::warm_up() {
  const auto take = [this](Result<WarmStart> start) {
    if (!start) return main_.fail(Verdict::refused, start.error());
    main_.start_from(std::move(start.value()));
    step_done();
  };
  step_ = services_.templates.obtain(main_.spec(), spec_.attachments, main_.permit(), take);
}

void Sandbox::build() {
  // A helper may hold credentials, so its init serves nothing else.
  spec_.resident = services_.pool.reuses_inits() && spec_.can_be_resident() && !main_.hooks().on_files;
  if (spec_.resident) spec_.principal = request().principal;
  step_ = services_.pool.acquire(spec_, [this](Result<BuiltSandbox> built) {
    if (!built) return main_.fail(Verdict::refused, built.error());
    built_ = std::move(built.value());
    step_done();
  });
  note_mounts();
  if (!spec_.resident) spec_.attachments = {};  // They can hold mounts.
}

void Sandbox::run_main() {
  step_.reset();
  if (built_.proxy) {
    OwnLoopback own_loopback([this] { init_.send(wire::Instruction::Kind::make_sockets, wire::main_command); });
    const auto on_target = [this](const NetworkUse& use) {
      main_.announce_start();
      if (main_.hooks().on_target) main_.hooks().on_target(use);
    };
    auto proxy = Proxy::start(services_.loop, std::move(built_.proxy), request(), on_target, std::move(own_loopback));
    if (!proxy) return main_.fail(Verdict::refused, proxy.error());
    proxy_ = std::move(proxy.value());
  }
  init_.start(built_.control.get(), *built_.init);
  main_.assign(std::move(built_.runner));
}

}  // namespace entomb
