#include "ring/build/base_images.hpp"

#include "core/base/digest.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"
#include "sandbox/image/job_trees.hpp"
#include "sandbox/image/logins.hpp"

namespace entomb {
namespace {

// In full, as Docker would complete it, and as it is written. A policy or an earlier pull may have either.
std::vector<std::string> references_for(std::string_view name) {
  constexpr std::string_view transport = "docker://";
  const std::string written = formatted("{}{}", name.starts_with(transport) ? "" : transport, name);
  ImageRef full = ImageRef::parse(written);
  if (full.registry()) return {written};
  full.place =
      formatted("{}/{}{}", usual_registry, full.place.find('/') == std::string::npos ? "library/" : "", full.place);
  return {full.text(), written};
}

// Null if the store lacks it.
Result<HeldTree> find_stored_base(const Approval& approval, TreeStore& store) {
  Result<HeldTree> tree = find_named(approval.request, store, approval.permit.access);
  return !tree && tree.error().is(ErrorCode::image_failed) ? HeldTree() : tree;
}

}  // namespace

Result<BaseImage> BaseImage::find(const std::string& name, const BuildGrants& grants, TreeStore& store) {
  std::optional<Error> refusal;
  if (is_digest(name) || check_stored_name("image", name)) {
    Result<Approval> approval = grants.for_image(name);
    ENTOMB_LET(HeldTree tree, approval ? find_stored_base(approval.value(), store) : HeldTree());
    if (tree) return BaseImage{std::move(tree), std::move(approval.value())};
    if (!approval) refusal = approval.error();
    if (is_digest(name)) return refusal.value_or(dockerfile::mistake("there is no image {} in the store", quote(name)));
  }
  std::optional<BaseImage> to_pull;
  for (const std::string& reference : references_for(name)) {
    if (!ImageRef::parse(reference).check()) continue;
    Result<Approval> approval = grants.for_image(reference);
    if (!approval && !refusal) refusal = approval.error();
    if (!approval) continue;
    ENTOMB_LET(HeldTree tree, find_pulled(approval.value().request, store, approval.value().permit.access));
    if (tree) return BaseImage{std::move(tree), std::move(approval.value())};
    if (!to_pull) to_pull = BaseImage{nullptr, std::move(approval.value())};
  }
  if (to_pull) return std::move(*to_pull);
  return refusal.value_or(dockerfile::mistake("that is no image's name").with_fix("write NAME:TAG or HOST/NAME:TAG"));
}

Result<> check_base(const Tree& image, const JobIdentity& identity) {
  if (!image.is_on_host) return check_owners(image, identity);
  return dockerfile::mistake("it is a snapshot of a sandbox without an image, so it has no root of its own");
}

}  // namespace entomb
