#include "sandbox/image/find_user.hpp"

#include <algorithm>

#include "core/base/accounts.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {
namespace {

using UserKind = wire::Users::Kind;

// The account's home, if the sandbox can give it the place of /home/job. Many a service has / or /usr/sbin as its home,
// so the image must have given it to that user. An image that was stored without owners can tell only by its place.
Result<std::string> usable_home(const Account& account, const LayerStack& image, const JobIdentity& identity) {
  ENTOMB_LET(const std::string plain, image.resolve(account.home));
  ENTOMB_LET(const std::optional<LayerStack::Entry> entry, image.look_up(plain));
  const std::string home = "/" + plain;
  const bool is_own = entry && identity.has_range() && entry->status.st_uid == identity.first_uid + account.uid - 1;
  const bool is_free = !is_sandboxs_own(home) && !is_in_writable_folder(home) && !is_within(home, "/sys") &&
                       !is_within(home, "/run") && home != "/var" && !is_within(home, "/var/tmp") && home != "/etc";
  const bool fits = home.size() <= wire::longest_home && path_parts(home).size() <= wire::deepest_home;
  const bool is_folder_or_absent = !entry || entry->is_folder();
  return (is_own || home.starts_with("/home/")) && is_free && fits && is_folder_or_absent ? home : "";
}

Result<> look_up_account(const LayerStack* image, const JobIdentity& identity, JobUser& user) {
  std::string passwd(made_up_passwd);
  std::string groups(made_up_groups);
  if (image != nullptr) {
    ENTOMB_LET(passwd, image->read("etc/passwd", longest_account_file));
    ENTOMB_LET(groups, image->read("etc/group", longest_account_file));
  }
  const std::optional<Account> account = Account::find(user.name, passwd, groups);
  if (!account) {
    return make_error(ErrorCode::invalid_request, "{} has no user {}", image != nullptr ? "the image" : "the sandbox",
                      quote(user.name))
        .with_fix("give a number, or a name from its /etc/passwd and /etc/group");
  }
  std::tie(user.ids.uid, user.ids.gid) = std::pair(account->uid, account->gid);
  if (image == nullptr || account->uid == 0) return success();
  ENTOMB_LET(user.home, usable_home(*account, *image, identity));
  return success();
}

Result<> settle_ids(const Request& request, const JobIdentity& identity, JobUser& user) {
  wire::Users& ids = user.ids;
  const bool is_in_range = std::max(ids.uid, ids.gid) < wire::id_count;
  if (std::max(ids.uid, ids.gid) == UINT32_MAX || (!is_in_range && ids.is_machine()))
    return make_error(ErrorCode::invalid_request, "{} has an id above {}", quote(user.name), wire::id_count - 1);
  // A user that is closed cannot become another, so it can do with a single id, which then owns all of root's files.
  ids.has_range = identity.has_range() && is_in_range;
  if (ids.has_range && ids.uid != 0 && request.repo && request.repo->overlay)
    return invalid_field("repo.overlay", "a shared checkout belongs to root, so only root and job can work in it");
  if (ids.has_range || !ids.is_machine()) return success();
  ids.pretends = request.waive.contains(Control::users);
  if (ids.pretends) return success();
  const Error lack = identity.lack_of_range();
  const Error advised =
      make_error(ErrorCode::control_unavailable, "the sandbox has only one user, since {}", lack.cause())
          .with_fix(formatted("{}. To pretend that it has more, pass --waive users", lack.fix));
  if (ids.uid != 0) return advised;
  user.lack_of_ids = advised.message;
  return success();
}

}  // namespace

Result<JobUser> find_user(const Request& request, const LayerStack* image, const std::string& images_user,
                          const JobIdentity& identity) {
  const std::string& name = request.user.empty() ? images_user : request.user;
  const bool is_plain_root = name == "root" || name == "0";
  if (request.user == "job" || name.empty() || (request.user.empty() && is_plain_root)) return JobUser();
  JobUser user{.ids = {.kind = request.user.empty() ? UserKind::closed : UserKind::machine, .uid = 0, .gid = 0},
               .name = name,
               .takes_home_from_account = image != nullptr};
  if (!is_plain_root) ENTOMB_TRY(as_owner_if_denied([&] { return look_up_account(image, identity, user); }));
  // It takes a request, and the policy's grant, to become root.
  if (!user.ids.is_machine() && user.ids.uid == 0) return JobUser();
  ENTOMB_TRY(settle_ids(request, identity, user));
  return user;
}

}  // namespace entomb
