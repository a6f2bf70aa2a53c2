#include "core/policy/principal.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/net/remote_url.hpp"
#include "core/text/glob.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view guest_policy = R"(
[principals."*"]
argv = true
partner = true
root = true
warm = ["*"]
images = ["*"]
save = ["*"]
caches = ["*"]
max_open = 64
max = { output = "16MiB", stack = "unlimited", disk = "10GiB" }
)";

const std::shared_ptr<const Policy>& policy_of_guests() {
  static const auto policy = std::make_shared<const Policy>(parse_policy(guest_policy).value());
  return policy;
}

// How a grant is written in a policy, and what it lets a principal do.
struct GrantTerms {
  std::string_view key;
  std::string_view action;  // Follows "may not", and is followed by the need's value if it has one.
  Principal::List list = nullptr;
  std::string_view setting;  // The value that grants it, if the key is no list.
};

GrantTerms terms_of(Grant grant) {
  switch (grant) {
    case Grant::argv:
      return {.key = "argv", .action = "run its own argv, only verbs", .setting = "true"};
    case Grant::open:
      return {.key = "max_open", .action = "open sandboxes", .setting = "1"};
    case Grant::root:
      return {.key = "root", .action = "run as root, or as any other user than job", .setting = "true"};
    case Grant::partner:
      return {.key = "partner", .action = "give a job a partner", .setting = "true"};
    case Grant::acts_for:
      return {"acts_for", "act for", &Grants::acts_for};
    case Grant::verb:
      return {"verbs", "run a verb named", &Grants::verbs};
    case Grant::waiver:
      return {"waive", "waive", &Grants::waive};
    case Grant::module:
      return {"warm", "start warm with", &Grants::warm};
    case Grant::save:
      return {"save", "save an image as", &Grants::save};
    case Grant::group:
      return {"groups", "join the group", &Grants::groups};
    case Grant::volume:
      return {"volumes", "use the volume", &Grants::volumes};
    case Grant::cache:
      return {"caches", "use the cache", &Grants::caches};
    case Grant::shared_cache:
      return {.key = "share_caches", .action = "use the cache"};
    case Grant::image:
    case Grant::stored_image:
      return {"images", "run the image", &Grants::images};
    case Grant::network:
      return {"network", "reach", &Grants::network};
    case Grant::repo_url:
      return {"repos", "fetch from", &Grants::repos};
    case Grant::input_path:
    case Grant::credential_path:
      return {"inputs", "read", &Grants::inputs};
    case Grant::mount_path:
      return {"mounts", "mount", &Grants::mounts};
    case Grant::preload_path:
      return {"mounts", "preload", &Grants::mounts};
    case Grant::scratch_path:
      return {"scratch", "put its workspace in", &Grants::scratch};
    case Grant::repo_path:
      return {"repos", "check out", &Grants::repos};
    case Grant::image_path:
      break;
  }
  return {"images", "run the image at", &Grants::image_paths};
}

bool is_under(const std::vector<std::string>& roots, const std::string& path) {
  const auto names = path_parts(path);
  return path.starts_with('/') && std::ranges::any_of(roots, [&](const std::string& root) {
           return Glob(root).match(names) == Glob::Match::yes;
         });
}

bool grants_rule(const Grants& grants, const std::string& text) {
  const auto rule = Rule::parse(text);
  return rule && grants.network_rules.covers(rule.value());
}

bool grants_url(const Grants& grants, const std::string& text) {
  const auto url = RemoteUrl::parse(text);
  return url && std::ranges::any_of(grants.repos, [&](const std::string& root) { return url.value().is_under(root); });
}

bool grants_image(const Grants& grants, const ImageRef& image) {
  if (image.kind == ImageRef::Kind::stored) return matches_any(grants.images, image.text());
  return std::ranges::any_of(grants.images, [&](const std::string& pattern) { return image.is_under(pattern); });
}

// An image that a job has pulled is named after its source, so it takes the grant of that source. No glob grants a
// digest, since it would then grant every image.
bool grants_stored_name(const Grants& grants, const std::string& name) {
  const ImageRef image = ImageRef::parse(name);
  if (image.is_on_host()) return is_under(grants.image_paths, without_links(image.place));
  return is_digest(name) ? std::ranges::count(grants.images, name) > 0 : grants_image(grants, image);
}

// It is the owner's entry that grants this one.
bool shares_cache(const Policy& policy, const std::string& reader, const std::string& cache) {
  const size_t slash = cache.rfind('/');
  const Grants* const owner = policy.grants_of(cache.substr(0, slash));
  return owner != nullptr && std::ranges::any_of(owner->share_caches, [&](const auto& shared) {
           return matches_any({shared.first}, cache.substr(slash + 1)) && matches_any(shared.second, reader);
         });
}

// The narrowest item of a list that grants the need.
std::string item_for(const Need& need) {
  if (need.grant == Grant::network) return need.value;
  if (need.grant == Grant::repo_url) {
    // Only a URL's path is a glob.
    const size_t path = std::min(need.value.find('/', need.value.find("//") + 2), need.value.size());
    return need.value.substr(0, path) + literal_glob(need.value.substr(path));
  }
  if (need.grant != Grant::image) return literal_glob(need.value);
  ImageRef image = ImageRef::parse(need.value);
  image.tag.clear();
  return literal_glob(image.text());
}

}  // namespace

Principal Principal::guest(std::string name) {
  return {policy_of_guests(), std::move(name), &policy_of_guests()->principals.at("*")};
}

Result<Principal> Principal::in(std::shared_ptr<const Policy> policy, std::string name) {
  const Grants* const grants = policy->grants_of(name);
  if (grants == nullptr) return make_error(ErrorCode::denied, "the policy grants {} nothing", quote(name));
  return Principal(std::move(policy), std::move(name), grants);
}

bool Principal::is_guest() const { return policy_ && policy_ == policy_of_guests(); }

Principal::List Principal::list_for(Grant grant) { return terms_of(grant).list; }

bool Principal::has(Grant grant, const std::string& value) const {
  if (grants_ == nullptr) return grant != Grant::verb;
  const Grants& grants = *grants_;
  switch (grant) {
    case Grant::argv:
      return grants.argv;
    case Grant::open:
      return grants.max_open > 0;
    case Grant::root:
      return grants.root;
    case Grant::partner:
      return grants.partner;
    case Grant::verb:
      return policy_->verbs.contains(value) && matches_any(grants.verbs, value);
    case Grant::acts_for:
    case Grant::waiver:
    case Grant::module:
    case Grant::save:
    case Grant::group:
    case Grant::volume:
    case Grant::cache:
      return matches_any(grants.*list_for(grant), value);
    case Grant::shared_cache:
      return shares_cache(*policy_, name_, value);
    case Grant::image:
      return grants_image(grants, ImageRef::parse(value));
    case Grant::stored_image:
      return grants_stored_name(grants, value);
    case Grant::network:
      return grants_rule(grants, value);
    case Grant::repo_url:
      return grants_url(grants, value);
    case Grant::preload_path:  // Any job can read /usr.
      return is_within(value, "/usr") || is_under(grants.mounts, value);
    case Grant::input_path:
    case Grant::credential_path:
    case Grant::mount_path:
    case Grant::scratch_path:
    case Grant::repo_path:
    case Grant::image_path:
      return is_under(grants.*list_for(grant), value);
  }
  return false;
}

Result<> Principal::demand(const Need& need) const {
  if (has(need.grant, need.value)) return success();
  return denial(need);
}

Error Principal::denial(const Need& need) const {
  const GrantTerms terms = terms_of(need.grant);
  const std::string who = name_.empty() ? "the caller" : quote(name_);
  const std::string what = terms.setting.empty() ? " " + quote(need.value) : "";
  const Error error =
      make_error(ErrorCode::denied, "{} may not {}{}", who, terms.action, what).with_fix(advice_on(need));
  return need.field.empty() ? error : error.with_field(need.field);
}

std::string Principal::advice_on(const Need& need) const {
  const GrantTerms terms = terms_of(need.grant);
  // Said of every verb, so that the advice does not tell which verbs there are.
  if (need.grant == Grant::verb) return advice_on_item(need.grant, item_for(need)) + ", which must define that verb";
  if (need.grant == Grant::shared_cache)
    return "its owner's entry in the policy must name the cache and this principal, as in `share_caches = { NAME = "
           "[\"PRINCIPAL\"] }`";
  if (terms.list != nullptr) return advice_on_item(need.grant, item_for(need));
  return advise_setting(place_of(terms.key), terms.setting);
}

std::string Principal::advice_on_item(Grant grant, const std::string& item) const {
  return advise_item(place_of(terms_of(grant).key), item);
}

PolicyPlace Principal::place_of(std::string_view key) const {
  if (grants_ == nullptr || is_guest()) return {"its entry in a policy, and start the server with --policy", key};
  return {"its entry in the policy", key, grants_->written_keys.contains(key)};
}

}  // namespace entomb
