#include "core/policy/image_grants.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Result<> demand_grant(bool is_granted, std::string_view field, std::string_view value, std::string_view grant) {
  if (is_granted) return success();
  return make_error(ErrorCode::denied, "{} is outside what the policy grants", quote(value))
      .with_field(field)
      .with_fix(formatted("its {} grants that", grant));
}

Result<> check_image_grant(const Request& request, const Grants& grants) {
  const ImageRef image = ImageRef::parse(request.image);
  ENTOMB_TRY(image.check());
  if (image.is_on_host()) return success();
  ENTOMB_TRY(demand_grant(grants_image(image, grants), "image", request.image, "images"));
  if (image.kind == ImageRef::Kind::stored) return success();
  const uint16_t port = image.registry().value_or(Target()).port;
  for (const std::string& text : request.image_addresses) {
    const auto address = Address::parse(text);
    const bool is_granted = !address || AllowList(grants.network).allows(Target::at(*address, port));
    ENTOMB_TRY(demand_grant(is_granted, "image_addresses", text, "network"));
  }
  return success();
}

}  // namespace

bool grants_image(const ImageRef& image, const Grants& grants) {
  if (image.kind == ImageRef::Kind::stored) return matches_any(grants.images, image.text());
  return std::ranges::any_of(grants.images, [&](const std::string& pattern) { return image.is_under(pattern); });
}

Result<> check_cache_grant(const std::string& name, const Grants& grants) {
  return demand_grant(matches_any(grants.caches, name), "caches", name, "caches");
}

Result<> check_save_grant(const std::string& name, const Grants& grants) {
  return demand_grant(name.empty() || matches_any(grants.save, name), "save", name, "save");
}

Result<> check_image_grants(const Request& request, const Grants& grants) {
  if (!request.image.empty()) ENTOMB_TRY(check_image_grant(request, grants));
  ENTOMB_TRY(demand_grant(!request.is_root() || grants.root, "user", "root", "root"));
  for (const Cache& cache : request.caches) ENTOMB_TRY(check_cache_grant(cache.name, grants));
  return check_save_grant(request.save, grants);
}

bool add_registry_access(Request& request, const Policy& policy) {
  const ImageRef image = ImageRef::parse(request.image);
  const std::pair<const std::string, RemoteAccess>* best = nullptr;
  for (const auto& entry : policy.images) {
    if (image.is_under(entry.first) && (best == nullptr || entry.first.size() > best->first.size())) best = &entry;
  }
  if (best == nullptr) return false;
  if (request.image_addresses.empty()) request.image_addresses = best->second.addresses;
  if (!request.image_credential.empty()) return false;
  request.image_credential = best->second.credential;
  return true;
}

}  // namespace entomb
