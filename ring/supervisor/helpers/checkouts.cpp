#include "ring/supervisor/helpers/checkouts.hpp"

#include <algorithm>

#include "core/base/format.hpp"

namespace entomb {
namespace {

void add_uses(const std::vector<NetworkUse>& uses, std::vector<NetworkUse>& all) {
  for (const NetworkUse& use : uses) {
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
  auto errand = std::make_unique<Errand>(Errand{std::move(request), std::move(permit), std::move(receiver)});
  const auto locate = [request = errand->request,
                       access = errand->permit.access](const std::stop_token&) -> Result<GitOrigin> {
    const Repo& repo = *request->repo;
    if (is_remote(repo.url)) {
      ENTOMB_LET(GitRemote remote, find_remote(repo, request->network, access));
      return GitOrigin(std::move(remote));
    }
    ENTOMB_LET(GitSource source, locate_repository(repo.url, access));
    return GitOrigin(std::move(source));
  };
  const auto take = [this, &errand = *errand](Result<GitOrigin> origin) {
    if (!origin) return deliver(errand, origin.error());
    errand.origin = std::move(origin.value());
    resolve(errand);
  };
  errand->step = workers_.start_if(true, locate, take, errand->request->principal);
  return Ticket::keeping_alive(std::move(errand));
}

// Each job resolves its own ref, since a branch can move, and a server withdraw its permission, at any moment.
void Checkouts::resolve(Errand& errand) {
  const auto take = [this, &errand](const JobResult& helper, const auto&) {
    add_uses(helper.network, errand.network);
    auto answer = read_answer(helper, errand.origin);
    if (!answer) return deliver(errand, answer.error());
    errand.resolved = std::move(answer.value());
    find_or_fetch(errand);
  };
  errand.step = helpers_.start(resolve_job(*errand.request, errand.permit.helpers, errand.origin), errand.permit, take);
}

void Checkouts::find_or_fetch(Errand& errand) {
  // A checkout lies in namespaces that no later launcher may enter.
  if (std::exchange(cached_under_, launcher_.generation()) != launcher_.generation()) cache_.clear();
  const std::string key = formatted(
      "{} {}", cached_under_, checkout_key(*errand.request, errand.permit.helpers, errand.origin, errand.resolved));
  if (const Checkout* cached = cache_.find(key)) return deliver(errand, *cached);
  const auto take = [&errand](const Fetched& fetched) {
    add_uses(fetched.network, errand.network);
    deliver(errand, fetched.checkout);
  };
  errand.step = fetches_.join(key, {take}, [&](Fetches::Flight& flight) { return fetch(errand, key, flight); });
}

// The fetch may outlast the errand that begins it.
Ticket Checkouts::fetch(const Errand& first, const std::string& key, Fetches::Flight& flight) {
  const auto take = [this, key, &flight, commit = first.resolved.commit, origin = first.origin](
                        const JobResult& helper, std::shared_ptr<const SandboxFiles> files) {
    auto answer = read_answer(helper, origin);
    if (!answer) return flight.finish({answer.error(), helper.network});
    const Checkout checkout{std::move(files), commit, std::move(answer.value().warnings)};
    // One in a scratch folder is shared only among the jobs that were waiting for it.
    if (const auto size = checkout.files->memory()) cache_.add(key, helper.principal, checkout, *size);
    flight.finish({checkout, helper.network});
  };
  return helpers_.start(checkout_job(*first.request, first.permit.helpers, first.origin, first.resolved), first.permit,
                        take);
}

void Checkouts::deliver(Errand& errand, Result<Checkout> checkout) {
  if (checkout) {
    auto& warnings = checkout.value().warnings;
    warnings.insert(warnings.begin(), errand.resolved.warnings.begin(), errand.resolved.warnings.end());
  }
  // The receiver may drop its ticket, and with that the errand.
  const Receiver receiver = std::move(errand.receiver);
  receiver(in_field("repo", ErrorCode::repo_failed, std::move(checkout)), std::move(errand.network));
}

}  // namespace entomb
