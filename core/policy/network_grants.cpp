#include "core/policy/network_grants.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/net/remote_url.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// A repository chooses its own submodules, so fetching them can reach any repository on its host.
Result<RemoteUrl> reach_of(const Repo& repo) {
  ENTOMB_LET(RemoteUrl url, in_field("repo.url", ErrorCode::invalid_request, RemoteUrl::parse(repo.url)));
  if (repo.submodules) url.path.clear();
  return url;
}

}  // namespace

Result<> check_url_grants(const Repo& repo, const Grants& grants) {
  ENTOMB_LET(const RemoteUrl url, reach_of(repo));
  if (std::ranges::any_of(grants.repos, [&](const std::string& root) { return url.is_under(root); })) return success();
  return make_error(ErrorCode::denied, "{} is outside what the policy grants{}", quote(url.text()),
                    repo.submodules ? "; submodules need a grant of the whole host" : "");
}

// What is malformed is left to validate(), which has the better message.
Result<> check_network_grants(const Request& request, const Grants& grants) {
  std::vector<std::string> wanted = request.network.allow;
  if (request.repo && is_remote(request.repo->url)) {
    ENTOMB_TRY(check_url_grants(*request.repo, grants));
    ENTOMB_LET(const RemoteUrl url, reach_of(*request.repo));
    for (const std::string& text : request.repo->addresses) {
      if (const auto address = Address::parse(text)) wanted.push_back(Target::at(*address, url.server.port).text());
    }
  }
  const AllowList granted(grants.network);
  for (const std::string& text : wanted) {
    if (const auto rule = Rule::parse(text); rule && !granted.covers(rule.value()))
      return make_error(ErrorCode::denied, "network: {} is outside what the policy grants", quote(text));
  }
  return success();
}

bool add_remote_access(Repo& repo, const Policy& policy) {
  const auto url = reach_of(repo);
  const std::pair<const std::string, RemoteAccess>* best = nullptr;
  for (const auto& entry : policy.repos) {
    if (url && url.value().is_under(entry.first) && (best == nullptr || entry.first.size() > best->first.size()))
      best = &entry;
  }
  if (best == nullptr) return false;
  if (repo.addresses.empty()) repo.addresses = best->second.addresses;
  if (!repo.credential.empty()) return false;
  repo.credential = best->second.credential;
  return true;
}

}  // namespace entomb
