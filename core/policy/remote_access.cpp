#include "core/policy/remote_access.hpp"

#include "core/job/image_ref.hpp"
#include "core/net/remote_url.hpp"

namespace entomb {
namespace {

// The longest entry that covers `source`, which is a URL or an image. Null if there is none.
template <class Source>
const RemoteAccess* entry_for(const Source& source, const std::map<std::string, RemoteAccess>& entries) {
  const std::pair<const std::string, RemoteAccess>* best = nullptr;
  for (const auto& entry : entries) {
    if (source.is_under(entry.first) && (best == nullptr || entry.first.size() > best->first.size())) best = &entry;
  }
  return best != nullptr ? &best->second : nullptr;
}

const RemoteAccess* entry_for_fetch(const Repo& repo, const Policy& policy) {
  auto url = RemoteUrl::parse(repo.url);
  if (!url) return nullptr;
  // A repository chooses its own submodules, so the credential could be sent to any repository on its host.
  if (repo.submodules) url.value().path.clear();
  return entry_for(url.value(), policy.repos);
}

}  // namespace

std::vector<std::string> add_remote_access(Request& request, const Policy& policy) {
  std::vector<std::string> given;
  const auto fill_in = [&](const RemoteAccess* entry, std::string& credential, std::vector<std::string>& addresses) {
    if (entry == nullptr) return;
    if (addresses.empty()) addresses = entry->addresses;
    if (!credential.empty()) return;
    credential = entry->credential;
    given.push_back(credential);
  };
  if (auto& repo = request.repo) fill_in(entry_for_fetch(*repo, policy), repo->credential, repo->addresses);
  fill_in(entry_for(ImageRef::parse(request.image), policy.images), request.image_credential, request.image_addresses);
  return given;
}

}  // namespace entomb
