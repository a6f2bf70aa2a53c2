#include "ring/supervisor/helpers/checkouts.hpp"

#include <algorithm>

#include "core/base/format.hpp"

namespace entomb {
namespace {

void add_uses(const JobResult& helper, std::vector<NetworkUse>& all) {
  for (const NetworkUse& use : helper.network) {
    const auto same = std::ranges::find_if(
        all, [&](const NetworkUse& other) { return other.target == use.target && other.allowed == use.allowed; });
    NetworkUse& sum = same != all.end()
                          ? *same
                          : all.emplace_back(NetworkUse{.target = use.target, .allowed = use.allowed, .fetch = true});
    sum.connections += use.connections;
    sum.sent += use.sent;
    sum.received += use.received;
    sum.reason = use.reason;
  }
}

}  // namespace

Ticket Checkouts::obtain(std::shared_ptr<const Request> request, Permit permit, Receiver receiver) {
  auto waiter = std::make_shared<Waiter>(Waiter{std::move(request), std::move(permit), std::move(receiver)});
  const auto locate = [request = waiter->request,
                       access = waiter->permit.access](const std::stop_token&) -> Result<GitOrigin> {
    const Repo& repo = *request->repo;
    if (is_remote(repo.url)) {
      ENTOMB_LET(GitRemote remote, find_remote(repo, request->network, access));
      return GitOrigin(std::move(remote));
    }
    ENTOMB_LET(GitSource source, locate_repository(repo.url, access));
    return GitOrigin(std::move(source));
  };
  waiter->step = workers_.start_if(
      true, locate,
      [this, weak = std::weak_ptr(waiter)](Result<GitOrigin> origin) {
        const auto located = weak.lock();
        if (!origin) return deliver(*located, origin.error());
        located->origin = std::move(origin.value());
        resolve(located);
      },
      waiter->request->principal);
  // Only the ticket keeps the waiter alive, and with it the step that is under way.
  return Ticket([waiter] {});
}

// Each job resolves its own ref, since a branch can move, and a server withdraw its permission, at any moment.
void Checkouts::resolve(const std::shared_ptr<Waiter>& waiter) {
  waiter->step =
      helpers_.start(resolve_job(*waiter->request, waiter->permit.helpers, waiter->origin), waiter->permit.access,
                     [this, weak = std::weak_ptr(waiter)](const JobResult& result, const auto&) {
                       const auto resolved = weak.lock();
                       add_uses(result, resolved->network);
                       auto answer = read_answer(result, resolved->origin);
                       if (!answer) return deliver(*resolved, answer.error());
                       resolved->resolved = std::move(answer.value());
                       fetch(resolved);
                     });
}

void Checkouts::fetch(const std::shared_ptr<Waiter>& waiter) {
  const GitAnswer& resolved = waiter->resolved;
  const Request& request = *waiter->request;
  HelperJob job = checkout_job(request, waiter->permit.helpers, waiter->origin, resolved);
  // A checkout lies in namespaces that no later launcher may enter.
  if (std::exchange(cached_under_, launcher_.generation()) != launcher_.generation()) cache_.clear();
  // The limits are in the key so that no job fails because another's were too small.
  const Limits& limits = job.request.limits;
  const std::string key = formatted("{} {} {} {} {} {} {} {} {} {} {} {} {} {}", cached_under_, resolved.commit,
                                    resolved.branch, resolved.tags, request.repo->depth, request.repo->submodules,
                                    limits.workspace.bytes, limits.files, limits.traffic.bytes, limits.wall.count(),
                                    limits.memory.bytes, limits.pids, identity_of(waiter->origin), job.request.scratch);
  if (const Checkout* cached = cache_.find(key)) return deliver(*waiter, *cached);
  std::erase_if(flights_, [](const auto& entry) { return entry.second.expired(); });
  waiter->flight = flights_[key].lock();
  if (!waiter->flight) {
    flights_[key] = waiter->flight = std::make_shared<Flight>();
    waiter->flight->helper =
        helpers_.start(std::move(job), waiter->permit.access,
                       [this, key, commit = resolved.commit, origin = waiter->origin](
                           const JobResult& result, std::shared_ptr<const SandboxFiles> files) {
                         auto answer = read_answer(result, origin);
                         if (!answer) return fetched(key, answer.error(), result);
                         fetched(key, Checkout{std::move(files), commit, std::move(answer.value().warnings)}, result);
                       });
  }
  waiter->flight->waiters.push_back(waiter);
}

void Checkouts::fetched(const std::string& key, Result<Checkout> checkout, const JobResult& helper) {
  const auto flight = flights_.extract(key).mapped().lock();
  // One in a scratch folder is shared only among the jobs that were waiting for it.
  if (const auto size = checkout ? checkout.value().files->memory() : std::nullopt)
    cache_.add(key, helper.principal, checkout.value(), *size);
  for (const auto& weak : flight->waiters) {
    const auto waiter = weak.lock();
    if (!waiter) continue;
    add_uses(helper, waiter->network);
    deliver(*waiter, checkout);
  }
}

void Checkouts::deliver(const Waiter& waiter, Result<Checkout> checkout) {
  if (checkout) {
    auto& warnings = checkout.value().warnings;
    warnings.insert(warnings.begin(), waiter.resolved.warnings.begin(), waiter.resolved.warnings.end());
  }
  waiter.receiver(in_field("repo", ErrorCode::repo_failed, std::move(checkout)), waiter.network);
}

}  // namespace entomb
