// A layer is a folder and a row. Whoever uses a tree holds a shared lock on the folder of its uppermost layer. A row is
// deleted only under an exclusive lock, and only if no name and no other layer rests on it. Folders come and go only
// within a transaction, so there a folder without a row is left over.

#include "core/store/tree_store.hpp"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <thread>

#include "core/base/digest.hpp"
#include "core/base/file_lock.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/layers/layer_copy.hpp"
#include "core/layers/layer_writer.hpp"
#include "core/store/tree_schema.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

static_assert(static_cast<int>(TreeStore::Kind::cache) == 1);

// The mode is exact, whatever the umask is.
Result<> make_store_folder(const std::string& path, mode_t mode) {
  if (::mkdir(path.c_str(), mode) == 0 ? ::chmod(path.c_str(), mode) == 0 : errno == EEXIST) return success();
  return os_error("cannot make " + quote(path), errno, ErrorCode::state_failed);
}

Result<> make_folder_for(std::pair<uid_t, gid_t> owner, const std::string& path) {
  ENTOMB_TRY(make_store_folder(path, 0755));
  if (::chown(path.c_str(), owner.first, owner.second) == 0) return success();
  return os_error("cannot give away " + quote(path), errno, ErrorCode::state_failed);
}

}  // namespace

std::string_view spelling_of(const TreeStore::Name& name) {
  constexpr std::string_view usual_tag = ":latest";
  const bool has_usual_tag = name.kind == TreeStore::Kind::image && name.text.ends_with(usual_tag);
  return std::string_view(name.text).substr(0, name.text.size() - (has_usual_tag ? usual_tag.size() : 0));
}

TreeStore::TreeStore(StoreOptions options, std::pair<uid_t, gid_t> owner)
    : options_(std::move(options)), owner_(owner) {
  if (!options_.state.empty()) options_.state = absolute_path(options_.state);  // The launcher has another folder.
}

Result<std::unique_lock<std::mutex>> TreeStore::connect(bool create) {
  std::unique_lock lock(mutex_);
  const std::string path = options_.state + "/trees";
  if (database_ || (!create && ::access(path.c_str(), F_OK) < 0 && errno == ENOENT)) return lock;
  ENTOMB_TRY(make_state_folder(options_.state));
  ENTOMB_TRY(make_store_folder(path, 0700));  // This alone keeps other users away from the files.
  ENTOMB_TRY(make_store_folder(folder_of_layers(), 0755));
  ENTOMB_LET(layers_, open_at(AT_FDCWD, folder_of_layers(), O_RDONLY | O_DIRECTORY));
  ENTOMB_LET(database_, Database::open_with_reserve(path + "/index.db", tree_migrations, &mutex_));
  return lock;
}

// Returns whether the lowest layer may share files with another tree.
Result<bool> TreeStore::read_layers(const std::string& top, Tree& tree) {
  bool is_linked = false;
  const auto take = [&](const Database::Row& row) {
    tree.layers.push_back(
        {row.text(0), row.text(1), Size{static_cast<uint64_t>(row.number(2))}, static_cast<uid_t>(row.number(3))});
    is_linked = row.number(4) == static_cast<int64_t>(LayerState::linked);
  };
  ENTOMB_TRY(
      database_->run("WITH RECURSIVE chain AS (SELECT * FROM layers WHERE id = ? UNION ALL "
                     "SELECT layers.* FROM chain JOIN layers ON layers.id = chain.parent) "
                     "SELECT id, key, bytes, first_uid, state FROM chain",
                     {top}, take));
  std::ranges::reverse(tree.layers);
  tree.folder = folder_of_layers();
  return is_linked;
}

// `query` begins with ENTOMB_SELECT_TREE.
Result<HeldTree> TreeStore::hold(const char* query, Database::Values values) {
  // Each further try means that the tree was being replaced or dropped just then.
  for (const auto deadline = Clock::now() + lock_patience;; std::this_thread::sleep_for(lock_pause)) {
    ENTOMB_LET(auto lock, connect(false));
    Tree tree;
    std::string top;
    std::string config;
    const auto take = [&](const Database::Row& row) {
      std::tie(top, tree.digest, tree.source, tree.stamp) =
          std::tuple(row.text(0), row.text(1), row.text(2), row.text(3));
      tree.is_on_host = row.number(4) != 0;
      config = row.text(5);
    };
    if (database_) ENTOMB_TRY(database_->run(query, values, take));
    if (top.empty()) return HeldTree();
    tree.lock.reset(::openat(layers_.get(), top.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const int cause = tree.lock && ::flock(tree.lock.get(), LOCK_SH | LOCK_NB) == 0 ? 0 : errno;
    ENTOMB_LET(const bool is_linked, read_layers(top, tree));
    if (tree.layers.empty() || cause == EWOULDBLOCK) {
      if (Clock::now() < deadline && !stuck_.contains(top)) continue;
      stuck_.insert(top);
      return make_error(ErrorCode::state_failed, "another process keeps it locked");
    }
    stuck_.erase(top);
    lock.unlock();
    if (cause != 0) {
      return os_error("cannot open " + quote(tree.roots()[0]), cause, ErrorCode::state_failed)
          .with_fix(cause == ENOENT ? "remove its name" : "");
    }
    ENTOMB_LET(const bool can_be_mounted, tree.layers.size() > 1 ? can_stack_layers() : true);
    if (!can_be_mounted) {
      return make_error(ErrorCode::state_failed,
                        "its layers were stored on a file system that could stack them, and this one cannot")
          .with_fix("move the state folder back, or remove the name and pull it anew");
    }
    // If this fails, as on a full disk, the tree still works as it did.
    if (is_linked) (void)give_own_files(tree);
    ENTOMB_LET(tree.config, ImageConfig::parse(std::move(config)));
    ::futimens(tree.lock.get(), nullptr);
    return std::make_shared<const Tree>(std::move(tree));
  }
}

// Version 1 shared files among trees by hard links, and some programs refuse a file that has another link. The copy
// takes the place of the layer's files in one step, and only while no job has them.
Result<> TreeStore::give_own_files(const Tree& tree) {
  const auto keep_others_out = [&] {
    return tree.layers.size() == 1 && ::flock(tree.lock.get(), LOCK_EX | LOCK_NB) == 0;
  };
  const auto let_others_in = [&] { ::flock(tree.lock.get(), LOCK_SH); };
  const bool is_alone = keep_others_out();
  let_others_in();
  if (!is_alone) return success();

  const Layer& layer = tree.layers.front();
  ENTOMB_LET(const Draft draft, begin());
  ENTOMB_TRY(as_owner_of_all([&]() -> Result<> {
    LayerWriter writer(draft.path, {});
    ENTOMB_TRY(LayerCopy(LayerStack(tree.roots()), LayerStack({}), writer).run());
    ENTOMB_TRY(writer.finish());
    return success();
  }));
  const bool is_replaced = ::syncfs(draft.folder.fd()) == 0 && keep_others_out() &&
                           ::renameat2(AT_FDCWD, draft.path.c_str(), tree.lock.get(), "root", RENAME_EXCHANGE) == 0;
  let_others_in();
  if (!is_replaced || ::fsync(tree.lock.get()) < 0) return success();
  ENTOMB_LET(const auto lock, connect(false));
  return database_->run("UPDATE layers SET state = 0 WHERE id = ?", {layer.id});
}

#define ENTOMB_SELECT_TREE "SELECT layer, digest, source, stamp, is_on_host, config FROM named "

Result<HeldTree> TreeStore::find(const Name& name) {
  if (name.kind == Kind::image && is_digest(name.text))
    return hold(ENTOMB_SELECT_TREE "WHERE principal = ? AND digest = ? AND kind != 1 ORDER BY kind LIMIT 1",
                {name.principal, name.text});
  return hold(ENTOMB_SELECT_TREE "WHERE principal = ? AND kind = ? AND name = ?",
              {name.principal, static_cast<int64_t>(name.kind), spelling_of(name)});
}

Result<HeldTree> TreeStore::find_pulled(const std::string& principal, const Origin& origin) {
  return hold(ENTOMB_SELECT_TREE "WHERE principal = ? AND source = ? AND stamp = ? ORDER BY rowid DESC LIMIT 1",
              {principal, origin.source, origin.stamp});
}

#undef ENTOMB_SELECT_TREE

Result<HeldTree> TreeStore::find_with_layer(const std::string& principal, const std::string& key,
                                            const std::function<bool(const Listed&)>& may_use) {
  std::vector<std::pair<std::string, Listed>> images;  // With their owners.
  {
    ENTOMB_LET(const auto lock, connect(true));
    const auto take = [&](const Database::Row& row) {
      images.emplace_back(row.text(0), Listed{row.text(1), "", row.text(2)});
    };
    ENTOMB_TRY(
        database_->run("WITH RECURSIVE above AS (SELECT id FROM layers WHERE key = ? UNION ALL "
                       "SELECT layers.id FROM above JOIN layers ON parent = above.id) "
                       "SELECT principal, name, source FROM above CROSS JOIN named ON layer = id "
                       "WHERE kind = 0 AND principal IN (?, '')",
                       {key, principal}, take));
  }
  for (const auto& [owner, image] : images) {
    ENTOMB_LET(HeldTree tree, may_use(image) ? find({owner, Kind::image, image.name}) : HeldTree());
    if (tree && std::ranges::count(tree->layers, key, &Layer::key) > 0) return tree;
  }
  return HeldTree();
}

int64_t TreeStore::last_use(const std::string& layer) const {
  struct stat status{};
  ::fstatat(layers_.get(), layer.c_str(), &status, 0);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

Result<std::vector<TreeStore::Listed>> TreeStore::list(const std::optional<std::string>& principal, Kind kind) {
  ENTOMB_LET(const auto lock, connect(false));
  std::vector<Listed> listed;
  const auto take = [&](const Database::Row& row) {
    listed.push_back({row.text(0), row.text(1), row.text(2), Size{static_cast<uint64_t>(row.number(3))},
                      last_use(row.text(4)), row.text(5)});
  };
  if (!database_) return listed;
  ENTOMB_TRY(database_->run(
      principal
          ? "SELECT name, digest, source, bytes, layer, principal FROM named WHERE principal = ?1 AND kind = ?2 ORDER "
            "BY name"
          : "SELECT name, digest, source, bytes, layer, principal FROM named WHERE kind = ?2 ORDER BY principal, name",
      {principal.value_or(""), static_cast<int64_t>(kind)}, take));
  return listed;
}

Result<std::vector<TreeStore::Listed>> TreeStore::list_usable(
    const std::string& principal, const std::function<bool(const std::string& name)>& may_run) {
  ENTOMB_LET(std::vector<Listed> images, list(principal, Kind::image));
  ENTOMB_LET(const std::vector<Listed> shared, list("", Kind::image));
  std::set<std::string> own_names;
  for (const Listed& image : images) own_names.insert(image.name);
  std::ranges::copy_if(shared, std::back_inserter(images),
                       [&](const Listed& image) { return !own_names.contains(image.name) && may_run(image.name); });
  return images;
}

// Each name has one byte of a file that stays empty.
Result<Fd> TreeStore::try_to_lock(const Name& name) {
  ENTOMB_TRY(connect(true));
  ENTOMB_LET(Fd file, open_at(AT_FDCWD, options_.state + "/trees/steps.lock", O_WRONLY | O_CREAT, 0600));
  const off_t place = std::stoll(digest_of(name.text + " " + name.principal).substr(7, 15), nullptr, 16);
  const struct flock byte{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = place, .l_len = 1};
  if (::fcntl(file.get(), F_OFD_SETLK, &byte) == 0) return file;
  if (errno == EAGAIN || errno == EACCES) return Fd();
  return os_error("cannot lock a step", errno, ErrorCode::state_failed);
}

Result<TreeStore::Draft> TreeStore::begin() {
  ENTOMB_TRY(connect(true));
  sweep_drafts();
  ENTOMB_TRY(make_store_folder(folder_of_drafts(), 0755));
  ENTOMB_LET(Fd drafts, open_at(AT_FDCWD, folder_of_drafts(), O_RDONLY | O_DIRECTORY));
  // The outer folder stays the supervisor's, whatever is done to the inner one.
  ENTOMB_LET(TemporaryFolder folder, TemporaryFolder::make(std::move(drafts), "draft."));
  std::string path = formatted("{}/{}/files", folder_of_drafts(), folder.name());
  ENTOMB_TRY(make_folder_for(owner_, path));
  return Draft{std::move(folder), std::move(path)};
}

Result<bool> TreeStore::can_stack_layers() {
  ENTOMB_LET(const auto lock, connect(true));
  if (can_stack_layers_) return *can_stack_layers_;
  struct statfs system{};
  ::fstatfs(layers_.get(), &system);
  // Before Linux 6.6 tmpfs has no such attributes, and NFS makes no whiteouts.
  const bool has_attributes = ::fgetxattr(layers_.get(), LayerStack::opaque_mark, nullptr, 0) >= 0 || errno == ENODATA;
  return can_stack_layers_.emplace(has_attributes && system.f_type != OVERLAYFS_SUPER_MAGIC &&
                                   system.f_type != NFS_SUPER_MAGIC && system.f_type != FUSE_SUPER_MAGIC);
}

Result<std::string> TreeStore::empty_folder() {
  ENTOMB_TRY(connect(true));
  std::string path = options_.state + "/trees/empty";
  ENTOMB_TRY(make_folder_for(owner_, path));
  return path;
}

}  // namespace entomb
