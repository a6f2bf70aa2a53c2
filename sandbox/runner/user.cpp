#include "sandbox/runner/user.hpp"

#include <linux/openat2.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>

#include "core/base/accounts.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

using AccountFile = std::array<char, longest_account_file>;
using Variable = std::array<char, PATH_MAX>;

// Untouched until they are needed.
AccountFile passwd_text;
AccountFile group_text;
std::array<gid_t, 4096> group_ids;
Variable home_variable;
Variable user_variable;

// What is no plain file counts as empty. Those of /proc claim a size of nothing.
Try<std::string_view> read_accounts(const Fd& root, const char* path, AccountFile& text) {
  const Fd file = open_in_mount(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT);
  struct stat status{};
  if (::fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode)) return std::string_view();
  const auto size = static_cast<size_t>(status.st_size);
  if (size > text.size()) return Failure{Step::user, EFBIG};
  const ssize_t count = ::read(file.get(), text.data(), size);
  ENTOMB_TRY(check(Step::user, count));
  return std::string_view(text.data(), static_cast<size_t>(count));
}

// Not through libc, whose calls are for every thread of a process, and know nothing of the forks that led here.
Try<> take_ids(const Account& account, std::string_view groups) {
  size_t count = 0;
  group_ids[count++] = account.gid;
  account.for_each_other_group(groups, [&](gid_t group) {
    if (count < group_ids.size()) group_ids[count] = group;
    ++count;
  });
  if (count > group_ids.size()) return Failure{Step::user, E2BIG};
  ENTOMB_TRY(check(Step::user, ::syscall(SYS_setgroups, count, group_ids.data())));
  ENTOMB_TRY(check(Step::user, ::syscall(SYS_setresgid, account.gid, account.gid, account.gid)));
  ENTOMB_TRY(check(Step::privileges, ::prctl(PR_SET_KEEPCAPS, 1)));
  return check(Step::user, ::syscall(SYS_setresuid, account.uid, account.uid, account.uid));
}

Try<char*> set_variable(Variable& variable, std::string_view name, std::string_view value) {
  if (name.size() + value.size() >= variable.size()) return Failure{Step::user, ENAMETOOLONG};
  std::ranges::copy(value, std::ranges::copy(name, variable.data()).out);
  return variable.data();
}

}  // namespace

Try<uid_t> become_user(const char* user, const wire::Users& users, const wire::CommandSpec& spec, char** variables) {
  ENTOMB_LET(const Fd root, open_file(Step::user, AT_FDCWD, "/", O_PATH));
  ENTOMB_LET(const std::string_view passwd, read_accounts(root, "etc/passwd", passwd_text));
  ENTOMB_LET(const std::string_view groups, read_accounts(root, "etc/group", group_text));
  const std::optional<Account> account = Account::find(user, passwd, groups);
  if (!account) return Failure{Step::user, ENOENT};
  if (users.has_range) {
    ENTOMB_TRY(take_ids(*account, groups));
  } else if (!users.pretends && (account->uid != users.uid || account->gid != users.gid)) {
    return Failure{Step::user, ERANGE};
  }

  char** next = variables + spec.variable_count;
  if (spec.adds_home) {
    ENTOMB_LET(*next++, set_variable(home_variable, "HOME=", account->home.empty() ? "/home/job" : account->home));
  }
  if (spec.adds_user && !account->name.empty()) {
    ENTOMB_LET(*next, set_variable(user_variable, "USER=", account->name));
  }
  return users.has_range ? account->uid : users.uid;
}

}  // namespace entomb::launcher
