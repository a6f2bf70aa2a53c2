#include "core/policy/used_grants.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/policy/ceilings.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// Which items of a list a sandbox has used is not known, since links, submodules and digests lead to further ones. So
// it uses them all. Only a verb and a waiver lead nowhere else.
bool uses_whole_list(Grant grant) {
  return Principal::list_for(grant) != nullptr && grant != Grant::verb && grant != Grant::waiver;
}

// A path is granted with all beneath it.
bool covers(const std::set<std::string>& items, std::string item) {
  while (!items.contains(item)) {
    if (!item.starts_with('/') || item == "/") return false;
    item.resize(std::max<size_t>(item.rfind('/'), 1));
  }
  return true;
}

// Whether the principal is granted all that this item of an earlier policy granted, by a wider item.
bool has_wider_item(const Principal& now, Grant grant, const std::set<std::string>& items, const std::string& item) {
  // Rules are compared as rules. Of other globs, only "*" is sure to cover another.
  const bool is_glob = grant != Grant::network && literal_glob(item) != item;
  if (is_glob && !items.contains("*")) return false;
  return now.has(grant == Grant::image ? Grant::stored_image : grant, item);
}

}  // namespace

// The field is the sandbox's, and not one of the call that is refused, so it does not lead the message.
Error taken_back(const Principal& principal, std::string_view field, std::string_view advice) {
  const std::string what = field.empty() ? "" : formatted("'s {}", field);
  return make_error(ErrorCode::denied, "the policy has taken back what {} used for this sandbox{}",
                    quote(principal.name()), what)
      .with_fix(formatted("close it and open another, or {}", advice));
}

UsedGrants::UsedGrants(Principal opener, const std::vector<Need>& needs, Limits limits)
    : opener_(std::move(opener)), needs_{{Grant::open}}, limits_(std::move(limits)) {
  for (const Need& need : needs) {
    const bool is_noted = uses_whole_list(need.grant) && std::ranges::count(needs_, need.grant, &Need::grant) > 0;
    if (!is_noted) needs_.push_back(need);
  }
}

Result<> UsedGrants::check_kept(const Principal& now) const {
  require(opener_.grants() != nullptr && now.grants() != nullptr, "only a policy takes grants back");
  for (const Need& need : needs_) {
    if (uses_whole_list(need.grant)) {
      ENTOMB_TRY(check_list_kept(need, now));
    } else if (!now.has(need.grant, need.value)) {
      return taken_back(now, need.field, now.advice_on(need));
    }
  }
  for (const std::string& rule : changed_rules_) {
    if (!now.has(Grant::network, rule)) return taken_back(now, "network.allow", now.advice_on({Grant::network, rule}));
  }
  return check_ceilings_kept(now);
}

Result<> UsedGrants::check_list_kept(const Need& need, const Principal& now) const {
  const Principal::List list = Principal::list_for(need.grant);
  const std::vector<std::string>& listed = now.grants()->*list;
  const std::set<std::string> items(listed.begin(), listed.end());
  for (const std::string& item : opener_.grants()->*list) {
    if (!covers(items, item) && !has_wider_item(now, need.grant, items, item))
      return taken_back(now, need.field, now.advice_on_item(need.grant, item));
  }
  return success();
}

Result<> UsedGrants::check_ceilings_kept(const Principal& now) const {
  const Request sandbox{.limits = limits_};
  const Request earlier_ceilings = ceilings_of(*opener_.grants(), RequestKind::sandbox);
  const Request ceilings = ceilings_of(*now.grants(), RequestKind::sandbox);
  for (const RequestField& field : request_fields()) {
    if (field.needs.ceiling != FieldNeeds::Ceiling::whole_sandbox || field.member.is_under(sandbox, ceilings)) continue;
    // A verb's limit may be above a ceiling that the policy does not set, so then only a change counts.
    if (now.grants()->max.has(field) || field.member.is_under(sandbox, earlier_ceilings))
      return taken_back(now, field.path, advise_ceiling(now, field, sandbox));
  }
  return success();
}

}  // namespace entomb
