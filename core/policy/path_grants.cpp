#include "core/policy/path_grants.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/base/files.hpp"

namespace entomb {
namespace {

using Use = HostAccess::Use;

// What the operator has chosen for a request, and so needs no grant.
class OperatorsPlaces {
 public:
  OperatorsPlaces(const Request& request, std::vector<std::string> credentials) : credentials_(std::move(credentials)) {
    if (request.verb.empty()) return;
    image_ = request.image;
    Request of_verb;
    for (const RequestField& field : request_fields()) {
      // No caller can add to these fields.
      if (field.with_verb == RequestField::WithVerb::verb) field.member.put_over(request, of_verb);
    }
    visit_host_paths(of_verb, [this](Use use, const std::string& path) {
      if (use == Use::credential) return credentials_.push_back(path);
      paths_.emplace(as_mount(use), without_links(path));
    });
  }

  [[nodiscard]] bool include(Use use, const std::string& reached) const {
    if (use == Use::stored_image) return reached == image_;
    // A credential's link is followed anew each time, since replacing the link is how a secret is rotated.
    if (use == Use::credential)
      return std::ranges::any_of(credentials_, [&](const std::string& own) { return without_links(own) == reached; });
    if (as_mount(use) == Use::mount) return paths_.contains({Use::mount, reached});
    // Entomb also opens files beneath a scratch folder or an image.
    return std::ranges::any_of(paths_,
                               [&](const auto& own) { return own.first == use && is_within(reached, own.second); });
  }

 private:
  // One grant covers both.
  static Use as_mount(Use use) { return use == Use::preload ? Use::mount : use; }

  std::vector<std::string> credentials_;
  std::string image_;  // As the verb writes it.
  std::set<std::pair<Use, std::string>> paths_;
};

}  // namespace

HostAccess access_for(Principal principal, const Request& request, std::vector<std::string> credentials) {
  return HostAccess([principal = std::move(principal), operators = OperatorsPlaces(request, std::move(credentials))](
                        Use use, const std::string& reached, const std::string& named) -> Result<> {
    if (principal.has(grant_for(use), reached) || operators.include(use, reached)) return success();
    // Where a link leads is not for the caller to learn.
    return principal.denial({grant_for(use), named});
  });
}

Result<> check_own_paths(Request& request, const HostAccess& access) {
  Result<> outcome = success();
  for (const RequestField& field : request_fields()) {
    field.visit_paths(request, [&](Use use, const std::string& path) {
      if (!outcome) return;
      if (const auto opened = access.open(use, path, O_PATH); !opened && opened.error().is(ErrorCode::denied))
        outcome = opened.error().with_field(field.path);
    });
  }
  return outcome;
}

}  // namespace entomb
