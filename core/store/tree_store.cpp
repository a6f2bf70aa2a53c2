// A tree is a folder and a row. Whoever uses it holds a shared lock on the folder, and its row is deleted only under an
// exclusive one. A folder without a row is being filled if it is locked, and otherwise is left over.

#include "core/store/tree_store.hpp"

#include <algorithm>
#include <boost/json/value_from.hpp>
#include <thread>

#include "core/base/abandoned_folder.hpp"
#include "core/base/digest.hpp"
#include "core/base/file_lock.hpp"
#include "core/base/format.hpp"
#include "core/base/locked_folder.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// The tables of trees/index.db. Each step makes the next version, and one that is released never changes.
constexpr const char* tree_migrations[] = {R"(
CREATE TABLE trees (id TEXT PRIMARY KEY, principal TEXT NOT NULL, digest TEXT NOT NULL, bytes INTEGER NOT NULL,
                    env TEXT NOT NULL, cwd TEXT NOT NULL);
CREATE INDEX trees_by_digest ON trees (principal, digest);
CREATE TABLE names (principal TEXT NOT NULL, kind INTEGER NOT NULL, name TEXT NOT NULL, tree TEXT NOT NULL,
                    source TEXT NOT NULL, stamp TEXT NOT NULL, UNIQUE (principal, kind, name));
CREATE INDEX names_by_tree ON names (tree);
CREATE INDEX names_by_source ON names (principal, source)
)"};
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

int64_t number_of(TreeStore::Kind kind) { return static_cast<int64_t>(kind); }

// As in Docker, an image's tag is "latest" unless it has another.
std::string_view spelling_of(const TreeStore::Name& name) {
  constexpr std::string_view usual_tag = ":latest";
  const bool has_usual_tag = name.kind == TreeStore::Kind::image && name.text.ends_with(usual_tag);
  return std::string_view(name.text).substr(0, name.text.size() - (has_usual_tag ? usual_tag.size() : 0));
}

}  // namespace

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
  ENTOMB_TRY(make_store_folder(folder_of_trees(), 0755));
  ENTOMB_LET(trees_, open_at(AT_FDCWD, folder_of_trees(), O_RDONLY | O_DIRECTORY));
  ENTOMB_LET(database_, Database::open(path + "/index.db", tree_migrations, &mutex_));
  return lock;
}

Result<TreeStore::Held> TreeStore::hold(const char* query, Database::Values values) {
  // Each further try means that the tree was being replaced or dropped just then.
  for (const auto deadline = Clock::now() + lock_patience;; std::this_thread::sleep_for(lock_pause)) {
    ENTOMB_LET(const auto lock, connect(false));
    Tree tree;
    if (database_) ENTOMB_TRY(database_->run(query, values, [&](const Database::Row& row) { tree.id = row.text(0); }));
    if (tree.id.empty()) return Held();
    tree.root = formatted("{}/{}/root", folder_of_trees(), tree.id);
    tree.lock.reset(::openat(trees_.get(), tree.id.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const int cause = ::flock(tree.lock.get(), LOCK_SH | LOCK_NB) == 0 ? 0 : tree.lock ? errno : ENOENT;
    std::string env;
    ENTOMB_TRY(database_->run("SELECT digest, env, cwd FROM trees WHERE id = ?", {tree.id}, [&](const auto& row) {
      tree.digest = row.text(0);
      env = row.text(1);
      tree.defaults.cwd = row.text(2);
    }));
    if (env.empty() || cause == EWOULDBLOCK) {
      if (Clock::now() < deadline && !stuck_.contains(tree.id)) continue;
      stuck_.insert(tree.id);
      return make_error(ErrorCode::state_failed, "another process keeps it locked");
    }
    stuck_.erase(tree.id);
    if (cause != 0)
      return os_error("cannot open " + quote(tree.root), cause, ErrorCode::state_failed).with_fix("remove its name");
    ENTOMB_LET(const json::value variables, parse_json(env));
    std::optional<Error> unused;
    Field(variables, unused).read(tree.defaults.env);
    ::futimens(tree.lock.get(), nullptr);
    return std::make_shared<const Tree>(std::move(tree));
  }
}

Result<TreeStore::Held> TreeStore::find(const Name& name) {
  if (name.kind == Kind::image && is_digest(name.text)) {
    return hold("SELECT id FROM trees JOIN names ON tree = id WHERE trees.principal = ? AND digest = ? AND kind = 0",
                {name.principal, name.text});
  }
  return hold("SELECT tree FROM names WHERE principal = ? AND kind = ? AND name = ?",
              {name.principal, number_of(name.kind), spelling_of(name)});
}

Result<TreeStore::Held> TreeStore::find_pulled(const std::string& principal, const Origin& origin) {
  return hold("SELECT tree FROM names WHERE principal = ? AND source = ? AND stamp = ? ORDER BY rowid DESC LIMIT 1",
              {principal, origin.source, origin.stamp});
}

int64_t TreeStore::last_use(const std::string& id) const {
  struct stat status{};
  ::fstatat(trees_.get(), id.c_str(), &status, 0);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

Result<std::vector<TreeStore::Listed>> TreeStore::list(const std::string& principal, Kind kind) {
  ENTOMB_LET(const auto lock, connect(false));
  std::vector<Listed> listed;
  if (!database_) return listed;
  ENTOMB_TRY(
      database_->run("SELECT name, digest, source, bytes, id FROM names JOIN trees ON tree = id "
                     "WHERE names.principal = ? AND kind = ? ORDER BY name",
                     {principal, number_of(kind)}, [&](const Database::Row& row) {
                       listed.push_back({row.text(0), row.text(1), row.text(2),
                                         Size{static_cast<uint64_t>(row.number(3))}, last_use(row.text(4))});
                     }));
  return listed;
}

Result<> TreeStore::remove(const Name& name) {
  int64_t removed = 0;
  {
    ENTOMB_LET(const auto lock, connect(false));
    if (database_) {
      ENTOMB_LET(removed,
                 database_->number("DELETE FROM names WHERE principal = ?1 AND kind = ?2 AND (name = ?3 OR tree IN "
                                   "(SELECT id FROM trees WHERE principal = ?1 AND digest = ?3)) RETURNING 1",
                                   {name.principal, number_of(name.kind), spelling_of(name)}));
    }
  }
  if (removed > 0) return tidy();
  return make_error(ErrorCode::not_found, "there is no {} {}", name.kind == Kind::image ? "image" : "cache",
                    quote(name.text));
}

Result<Tree> TreeStore::begin() {
  ENTOMB_TRY(connect(true));
  ENTOMB_TRY(tidy());
  Tree tree{.id = random_hex(12)};
  tree.root = formatted("{}/{}/root", folder_of_trees(), tree.id);
  ENTOMB_LET(tree.lock, make_locked_folder(trees_.get(), tree.id, 0755));
  ::fchmod(tree.lock.get(), 0755);
  ENTOMB_TRY(make_folder_for(owner_, tree.root));
  return tree;
}

Result<std::string> TreeStore::empty_folder() {
  ENTOMB_TRY(connect(true));
  std::string path = options_.state + "/trees/empty";
  ENTOMB_TRY(make_folder_for(owner_, path));
  return path;
}

Result<> TreeStore::put_name(const std::string& id, const Name& name, const Origin& origin) {
  ENTOMB_LET(
      const int64_t saved,
      database_->number("SELECT count(*) FROM names WHERE principal = ? AND kind = 0 AND name = ? AND source = ''",
                        {name.principal, spelling_of(name)}));
  if (saved > 0 && !origin.source.empty())
    return make_error(ErrorCode::image_failed, "a saved image is called {}", quote(name.text))
        .with_fix("give another name, or remove it first");
  // What a job has pulled is named after its source, and is not needed beside a later pull of that.
  ENTOMB_TRY(
      database_->run("DELETE FROM names WHERE principal = ?1 AND source = ?2 AND ?2 IN (name, name || ':latest')",
                     {name.principal, origin.source}));
  ENTOMB_TRY(
      database_->run("INSERT OR REPLACE INTO names VALUES (?, ?, ?, ?, ?, ?)",
                     {name.principal, number_of(name.kind), spelling_of(name), id, origin.source, origin.stamp}));
  ENTOMB_LET(const int64_t count, database_->number("SELECT count(*) FROM names WHERE tree = ?", {id}));
  if (count <= most_trees) return success();
  return make_error(ErrorCode::store_full, "the image has {} names already", most_trees);
}

Result<> TreeStore::commit(const Tree& tree, Size size, const Name& name, const Origin& origin, Size share) {
  if (::syncfs(tree.lock.get()) < 0) return os_error("cannot write it to the disk", errno, ErrorCode::state_failed);
  const std::string env = json_text(json::value_from(tree.defaults.env));
  std::vector<Fd> locks;
  ENTOMB_LET(const auto lock, connect(true));
  ENTOMB_TRY(database_->transaction([&]() -> Result<> {
    ENTOMB_TRY(database_->run(
        "INSERT INTO trees VALUES (?, ?, ?, ?, ?, ?)",
        {tree.id, name.principal, tree.digest, static_cast<int64_t>(size.bytes), env, tree.defaults.cwd}));
    ENTOMB_TRY(put_name(tree.id, name, origin));
    ENTOMB_TRY(drop_nameless(locks));
    return make_room(name.principal, share, locks);
  }));
  ::flock(tree.lock.get(), LOCK_SH | LOCK_NB);  // It has the exclusive one, so none is in the way.
  return success();
}

Result<> TreeStore::add_name(const Tree& tree, const Name& name, const Origin& origin) {
  ENTOMB_LET(const auto lock, connect(true));
  return database_->transaction([&] { return put_name(tree.id, name, origin); });
}

// The lock must be kept until the transaction has ended.
Result<bool> TreeStore::drop_if_unused(const std::string& id, std::vector<Fd>& locks) {
  Fd folder = lock_if_abandoned(trees_.get(), id.c_str());
  if (!folder && ::faccessat(trees_.get(), id.c_str(), F_OK, 0) == 0) return false;
  locks.push_back(std::move(folder));
  ENTOMB_TRY(database_->run("DELETE FROM names WHERE tree = ?", {id}));
  ENTOMB_TRY(database_->run("DELETE FROM trees WHERE id = ?", {id}));
  return true;
}

Result<> TreeStore::drop_nameless(std::vector<Fd>& locks) {
  std::vector<std::string> ids;
  ENTOMB_TRY(database_->run("SELECT id FROM trees WHERE id NOT IN (SELECT tree FROM names)", {},
                            [&](const Database::Row& row) { ids.push_back(row.text(0)); }));
  for (const std::string& id : ids) ENTOMB_TRY(drop_if_unused(id, locks));
  return success();
}

Result<> TreeStore::make_room(const std::string& principal, Size share, std::vector<Fd>& locks) {
  std::vector<std::pair<int64_t, std::string>> by_age;
  ENTOMB_TRY(database_->run(
      "SELECT tree FROM names WHERE principal = ? GROUP BY tree HAVING NOT max(kind = 0 AND source = '')", {principal},
      [&](const Database::Row& row) { by_age.emplace_back(last_use(row.text(0)), row.text(0)); }));
  std::ranges::sort(by_age);
  const auto as_number = [](Size size) { return static_cast<int64_t>(std::min<uint64_t>(size.bytes, INT64_MAX)); };
  for (auto next = by_age.begin();; ++next) {
    ENTOMB_LET(const int64_t fits,
               database_->number("SELECT total(bytes) <= ? AND count(*) <= ? AND (SELECT total(bytes) FROM trees) <= ? "
                                 "FROM trees WHERE principal = ?",
                                 {as_number(share), most_trees, as_number(options_.image_capacity), principal}));
    if (fits != 0) return success();
    if (next == by_age.end()) break;
    ENTOMB_TRY(drop_if_unused(next->second, locks));
  }
  return make_error(ErrorCode::store_full, "there is no room for it beside the images that are saved or in use")
      .with_fix("remove one with entomb image rm, or raise --image-store or a policy's max_images");
}

// The files are removed without the mutex, so that no job waits for that.
Result<> TreeStore::tidy() {
  std::vector<std::pair<std::string, Fd>> left_over;
  {
    ENTOMB_LET(const auto lock, connect(false));
    if (!database_) return success();
    std::vector<Fd> locks;
    ENTOMB_TRY(database_->transaction([&] { return drop_nameless(locks); }));
    locks.clear();
    ENTOMB_LET(const auto ids, list_folder(trees_.get()));
    std::set<std::string> recorded;
    ENTOMB_TRY(database_->run("SELECT id FROM trees", {}, [&](const auto& row) { recorded.insert(row.text(0)); }));
    for (const std::string& id : ids) {
      Fd folder = recorded.contains(id) ? Fd() : lock_if_abandoned(trees_.get(), id.c_str());
      if (!folder) continue;
      // Another process may have committed it meanwhile.
      ENTOMB_LET(const int64_t rows, database_->number("SELECT count(*) FROM trees WHERE id = ?", {id}));
      if (rows == 0) left_over.emplace_back(id, std::move(folder));
    }
  }
  // What cannot be removed now is left to a later call.
  for (const auto& [id, folder] : left_over) (void)remove_folder(trees_.get(), id);
  return success();
}

}  // namespace entomb
