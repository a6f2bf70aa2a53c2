#include "sandbox/supervisor/specs/scratch.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "core/base/disk_room.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb {

Result<Scratch> make_scratch(const Request& request, const JobIdentity& identity, const HostAccess& access) {
  constexpr std::string_view prefix = "entomb.scratch.";
  ENTOMB_LET(Fd parent, access.open(HostAccess::Use::scratch, request.scratch, O_RDONLY | O_DIRECTORY));
  ENTOMB_TRY(sweep_unlocked(parent.get(), prefix,
                            [&](int, const std::string& name) { (void)remove_folder(parent.get(), name); }));

  struct statvfs disk{};
  if (::fstatvfs(parent.get(), &disk) < 0) return os_error("cannot examine it");
  MissingControls missing;
  const Error cause = make_error(ErrorCode::system, "a scratch folder has no quota")
                          .with_fix("give one on a file system no larger than the limits");
  if (disk.f_blocks == 0 || disk.f_blocks * disk.f_frsize > request.limits.workspace.bytes)
    missing[Control::workspace] = cause;
  if (disk.f_files == 0 || disk.f_files > request.limits.files) missing[Control::files] = cause;

  // The outer folder stays the supervisor's, and closed, whatever the job does to the inner one.
  const std::string parent_path = path_of(parent);
  ENTOMB_LET(TemporaryFolder folder, TemporaryFolder::make(std::move(parent), prefix));
  if (::mkdirat(folder.fd(), "job", 0700) < 0 || ::fchownat(folder.fd(), "job", identity.uid, identity.gid, 0) < 0) {
    return os_error("cannot make a folder");
  }
  std::string path = parent_path + "/" + folder.name() + "/job";
  return Scratch{std::move(folder), std::move(path), std::move(missing)};
}

Result<Scratch> make_scratch_in(TreeStore& store) {
  ENTOMB_LET(TreeStore::Draft draft, store.begin());
  if (DiskRoom::of(draft.path.c_str()).is_below_floor())
    return make_error(ErrorCode::store_full, "the state folder's file system is nearly full");
  return Scratch{std::move(draft.folder), std::move(draft.path)};
}

}  // namespace entomb
