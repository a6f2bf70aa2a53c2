#include "sandbox/init/hand_over.hpp"

#include <linux/openat2.h>
#include <sys/mount.h>

#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

Try<Fd> open_namespace(const Sandbox& sandbox, const char* path) {
  return open_file(Step::resources, sandbox.self.get(), path, O_RDONLY);
}

// In a writable root the job may have removed the folder, or put a link in its place. One that is gone counts as empty.
Try<Fd> open_place(const Fd& root, const char* path) {
  if (Fd place = open_in_mount(root, path, O_RDONLY | O_DIRECTORY, RESOLVE_IN_ROOT)) return place;
  return open_file(Step::resources, AT_FDCWD, "/sys/fs/.closed/cover", O_RDONLY | O_DIRECTORY);
}

// The supervisor checks that this has worked.
void seal_home(const wire::BuildOrder& order) {
  if (order.has_writable_root()) ::mount("/home/job", "/home/job", nullptr, MS_BIND, nullptr);
  (void)make_read_only(Step::workspace, "/home/job");
}

}  // namespace

Try<std::array<Fd, 4>> open_files_at_end(const Sandbox& sandbox, const wire::CommandSpec& spec) {
  if (spec.keep_layers) (void)show_layers();  // If not, the helper finds none.
  if (spec.seal_home) seal_home(sandbox.order);
  ENTOMB_LET(Fd mounts, open_namespace(sandbox, "ns/mnt"));
  ENTOMB_LET(Fd root, open_file(Step::resources, AT_FDCWD, "/", O_RDONLY | O_DIRECTORY));
  ENTOMB_LET(Fd workspace, open_place(root, "workspace"));
  ENTOMB_LET(Fd home, open_place(root, "home/job"));
  return std::array{std::move(mounts), std::move(workspace), std::move(home), std::move(root)};
}

Try<Fd> copy_namespace_with_layers(const Sandbox& sandbox) {
  ENTOMB_LET(const Fd jobs, open_namespace(sandbox, "ns/mnt"));
  ENTOMB_TRY(check(Step::user_namespace, ::unshare(CLONE_NEWNS)));
  const Try<> shown = show_layers();
  Try<Fd> copy = open_namespace(sandbox, "ns/mnt");
  // The next runner would otherwise be forked where the layers can be seen.
  require(::setns(jobs.get(), CLONE_NEWNS) == 0 && ::fchdir(sandbox.storage.get()) == 0);
  ENTOMB_TRY(shown);
  return copy;
}

Try<std::array<Fd, 2>> open_for_watching(const Sandbox& sandbox) {
  ENTOMB_LET(Fd users, open_namespace(sandbox, "ns/user"));
  ENTOMB_LET(Fd proc, open_file(Step::resources, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY));
  return std::array{std::move(users), std::move(proc)};
}

}  // namespace entomb::launcher
