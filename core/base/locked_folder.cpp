#include "core/base/locked_folder.hpp"

#include <sys/stat.h>

#include <cstdio>

#include "core/base/abandoned_folder.hpp"
#include "core/base/digest.hpp"
#include "core/base/file_lock.hpp"
#include "core/base/files.hpp"
#include "core/base/id_range.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr int folder_flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

// Returns whether `name` is a folder, which stays, open to its owner.
Result<bool> unlink_or_unlock(int folder, const std::string& name) {
  if (::unlinkat(folder, name.c_str(), 0) == 0) return false;
  if (errno != EISDIR || ::fchmodat(folder, name.c_str(), 0700, 0) < 0) return os_error("cannot remove " + quote(name));
  return true;
}

// Empties the folder `name` of `top` by deleting its files and moving its folders up into `top`. So no depth needs
// more fds or more stack.
Result<> flatten(int top, const std::string& name, std::vector<std::string>& folders) {
  ENTOMB_LET(const Fd folder, open_at(top, name, folder_flags));
  ENTOMB_LET(const auto children, list_folder(folder.get()));
  for (const std::string& child : children) {
    ENTOMB_LET(const bool is_folder, unlink_or_unlock(folder.get(), child));
    if (!is_folder) continue;
    if (::renameat(folder.get(), child.c_str(), top, folders.emplace_back(random_hex(12)).c_str()) == 0) continue;
    if (errno != ENOSPC) return os_error("cannot remove " + quote(child));
    // On a full disk `top` cannot grow.
    folders.back() = name + "/" + child;
  }
  return success();
}

Result<> remove_with_own_rights(int parent, const std::string& name) {
  ENTOMB_LET(const Fd top, open_at(parent, name, folder_flags));
  std::vector<std::string> folders;
  std::vector<std::string> unemptied;
  ENTOMB_TRY(flatten(top.get(), ".", folders));
  while (!folders.empty()) {
    const std::string next = std::move(folders.back());
    folders.pop_back();
    ENTOMB_TRY(flatten(top.get(), next, folders));
    if (::unlinkat(top.get(), next.c_str(), AT_REMOVEDIR) < 0) unemptied.push_back(next);
  }
  for (; !unemptied.empty(); unemptied.pop_back()) ::unlinkat(top.get(), unemptied.back().c_str(), AT_REMOVEDIR);
  if (::unlinkat(parent, name.c_str(), AT_REMOVEDIR) < 0) return os_error("cannot remove " + quote(name));
  return success();
}

}  // namespace

Result<Fd> make_locked_folder(int parent, const std::string& name, mode_t mode) {
  // Another process's sweep can take the folder between mkdir and flock.
  for (int tries = 0; tries < 100; ++tries) {
    if (::mkdirat(parent, name.c_str(), mode) < 0) break;
    Fd folder(::openat(parent, name.c_str(), folder_flags));
    if (!folder && errno != ENOENT) break;
    if (folder && !lock_within(folder.get(), lock_patience)) break;
    if (folder && ::faccessat(parent, name.c_str(), F_OK, 0) == 0) return folder;
  }
  return os_error("cannot make a folder");
}

Result<> sweep_unlocked(int parent, std::string_view prefix,
                        const std::function<void(int folder, const std::string& name)>& remove) {
  ENTOMB_LET(const auto names, list_folder(parent));
  for (const std::string& name : names) {
    if (!name.starts_with(prefix)) continue;
    if (const Fd folder = lock_if_abandoned(parent, name.c_str())) remove(folder.get(), name);
  }
  return success();
}

Result<> remove_folder(int parent, const std::string& name) {
  return as_owner_if_denied([&] { return remove_with_own_rights(parent, name); });
}

Result<TemporaryFolder> TemporaryFolder::make(Fd parent, std::string_view prefix) {
  std::string name = std::string(prefix) + random_hex(8);
  ENTOMB_LET(Fd folder, make_locked_folder(parent.get(), name, 0700));
  return TemporaryFolder(std::move(parent), std::move(name), std::move(folder));
}

// What cannot be removed now is left to a later sweep.
TemporaryFolder::~TemporaryFolder() {
  if (folder_) (void)remove_folder(parent_.get(), name_);
}

}  // namespace entomb
