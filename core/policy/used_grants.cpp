#include "core/policy/used_grants.hpp"

#include <algorithm>

#include "core/job/image_ref.hpp"
#include "core/policy/ceilings.hpp"

namespace entomb {
namespace {

std::vector<std::string> Grants::* list_that_grants(HostAccess::Use use) {
  using enum HostAccess::Use;
  switch (use) {
    case input:
    case credential:
      return &Grants::inputs;
    case mount:
    case preload:
      return &Grants::mounts;
    case scratch:
      return &Grants::scratch;
    case repo:
      return &Grants::repos;
    case image:
      return &Grants::image_paths;
    case stored_image:
      break;
  }
  return &Grants::images;
}

// A path is granted with all beneath it.
bool covers(const std::set<std::string>& entries, std::string entry) {
  while (!entries.contains(entry)) {
    if (!entry.starts_with('/') || entry == "/") return false;
    entry.resize(std::max<size_t>(entry.rfind('/'), 1));
  }
  return true;
}

// The other limits are each command's own, and are lowered as it starts.
bool covers_whole_sandbox(const RequestField& field) {
  if (field.bound != RequestField::Bound::ceiling) return false;
  const std::string_view name = field.name();
  return field.scope != RequestField::Scope::inherited || name == "wall" || name == "memory" || name == "pids";
}

// A verb's limit may be above a ceiling that the policy does not set, so only a change counts.
bool has_come_above_a_ceiling(const Limits& limits, const Grants& earlier, const Grants& now) {
  const Request sandbox{.limits = limits};
  const Request earlier_ceilings = ceilings_of(earlier, RequestKind::sandbox);
  const Request ceilings = ceilings_of(now, RequestKind::sandbox);
  return std::ranges::any_of(request_fields(), [&](const RequestField& field) {
    if (!covers_whole_sandbox(field) || field.member.is_under(sandbox, ceilings)) return false;
    return now.max.has(field) || field.member.is_under(sandbox, earlier_ceilings);
  });
}

}  // namespace

UsedGrants::UsedGrants(Request asked, Limits limits)
    : waivers_(asked.waive), root_(asked.is_root()), limits_(std::move(limits)) {
  visit_host_paths(asked, [this](HostAccess::Use kind, const std::string&) { use(list_that_grants(kind)); });
  if (asked.repo) use(&Grants::repos);
  if (!asked.image.empty() && !ImageRef::parse(asked.image).is_on_host()) use(&Grants::images);
  if (!asked.caches.empty()) use(&Grants::caches);
  if (!asked.save.empty()) use(&Grants::save);
  const bool names_addresses = !asked.image_addresses.empty() || (asked.repo && !asked.repo->addresses.empty());
  if (!asked.network.allow.empty() || names_addresses) use(&Grants::network);
}

void UsedGrants::use(List list) {
  if (std::ranges::count(lists_, list) == 0) lists_.push_back(list);
}

bool UsedGrants::are_kept(const Grants& earlier, const Grants& now) const {
  const auto is_kept = [&](List list) {
    const std::set<std::string> entries((now.*list).begin(), (now.*list).end());
    return std::ranges::all_of(earlier.*list, [&](const std::string& entry) { return covers(entries, entry); });
  };
  return now.max_open > 0 && (now.root || !root_) && std::ranges::includes(now.waive, waivers_) &&
         std::ranges::all_of(lists_, is_kept) && !has_come_above_a_ceiling(limits_, earlier, now);
}

}  // namespace entomb
