// How a tree gets into the store, and what makes room for it.

#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/store/tree_schema.hpp"
#include "core/store/tree_store.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

bool flush_file(const std::filesystem::path& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return file && ::fsync(file.get()) == 0;
}

// Returns false if there are too many files for that, or one cannot be opened.
bool flush_one_by_one(const std::string& folder) {
  constexpr size_t most = 64;
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (paths.size() == most) return false;
    const auto status = entry->symlink_status(error);
    if (is_regular_file(status) || is_directory(status)) paths.push_back(entry->path());
  }
  return !error && std::ranges::all_of(paths.rbegin(), paths.rend(), flush_file);
}

int64_t as_number(Size size) { return static_cast<int64_t>(std::min<uint64_t>(size.bytes, INT64_MAX)); }

}  // namespace

// Flushing the whole file system waits for all that others have written, so it is the last resort.
Result<> TreeStore::flush(const Draft& draft, const Addition& addition) {
  if (addition.name.text.empty()) return success();
  int64_t unflushed = 0;
  if (addition.kept > 0) {
    ENTOMB_LET(const auto lock, connect(true));
    ENTOMB_LET(unflushed, database_->number("SELECT state = 1 FROM layers WHERE id = ?",
                                            {addition.base->layers[addition.kept - 1].id}));
  }
  if ((unflushed == 0 && flush_one_by_one(draft.path)) || ::syncfs(draft.folder.fd()) == 0) return success();
  return os_error("cannot write it to the disk", errno, ErrorCode::state_failed);
}

// A cache keeps its stamp for as long as it exists, so a job whose base has another one has seen a cache that is gone.
Result<bool> TreeStore::is_still_wanted(const Addition& addition, Tree& tree) {
  const Name& name = addition.name;
  if (name.kind != Kind::cache || name.text.empty()) return true;
  std::string top;
  std::string stamp;
  ENTOMB_TRY(database_->run(
      "SELECT layer, stamp FROM named WHERE principal = ? AND kind = 1 AND name = ?", {name.principal, name.text},
      [&](const Database::Row& row) { std::tie(top, stamp) = std::pair(row.text(0), row.text(1)); }));
  const HeldTree& base = addition.base;
  if (base && (top.empty() || stamp != base->stamp))
    return make_error(ErrorCode::not_found, "it was removed meanwhile");
  tree.stamp = top.empty() ? random_hex(8) : stamp;
  return !addition.gives_way || top == (base ? base->layers.back().id : "");
}

// Returns its id. One that the principal or the operator has stored already is used in its place. Another principal's
// is not, since only the helper that wrote a layer vouches for its key.
Result<std::string> TreeStore::add_layer(const std::string& from, const std::string& parent, const Layer& layer,
                                         const Name& name) {
  std::string id;
  ENTOMB_TRY(database_->run("SELECT id FROM layers WHERE key = ? AND parent = ? AND principal IN (?, '') LIMIT 1",
                            {layer.key, parent, name.principal}, [&](const Database::Row& row) { id = row.text(0); }));
  if (!id.empty()) return id;
  id = random_hex(12);
  const std::string folder = folder_of_layers() + "/" + id;
  const bool is_flushed = !name.text.empty();
  struct stat status{};
  errno = ENOTDIR;
  if (::lstat(from.c_str(), &status) < 0 || !S_ISDIR(status.st_mode) || ::mkdir(folder.c_str(), 0) < 0 ||
      ::chmod(folder.c_str(), 0755) < 0 || ::rename(from.c_str(), (folder + "/root").c_str()) < 0 ||
      (is_flushed && !(flush_file(folder) && flush_file(folder_of_layers()))))
    return os_error("cannot store a layer", errno, ErrorCode::state_failed);
  const LayerState state = is_flushed ? LayerState::flushed : LayerState::unflushed;
  ENTOMB_TRY(database_->run("INSERT INTO layers VALUES (?, ?, ?, ?, ?, ?, ?)",
                            {id, parent, layer.key, name.principal, as_number(layer.size), int64_t{layer.first_uid},
                             static_cast<int64_t>(state)}));
  return id;
}

Result<> TreeStore::put_name(const Tree& tree, const Name& name) {
  ENTOMB_LET(
      const int64_t saved,
      database_->number("SELECT count(*) FROM named WHERE principal = ? AND kind = 0 AND name = ? AND source = ''",
                        {name.principal, spelling_of(name)}));
  if (saved > 0 && !tree.source.empty())
    return make_error(ErrorCode::image_failed, "a saved image is called {}", quote(name.text))
        .with_fix("give another name, or remove it first");
  // What a job has pulled is named after its source, and is not needed beside a later pull of that.
  ENTOMB_TRY(
      database_->run("DELETE FROM named WHERE principal = ?1 AND source = ?2 AND ?2 IN (name, name || ':latest')",
                     {name.principal, tree.source}));
  for (const Layer& layer : tree.layers)
    ENTOMB_TRY(database_->run("UPDATE layers SET state = 0 WHERE id = ? AND state = 1", {layer.id}));
  return database_->run(
      "INSERT OR REPLACE INTO named VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {name.principal, static_cast<int64_t>(name.kind), spelling_of(name), tree.layers.back().id, tree.source,
       tree.stamp, tree.digest, as_number(tree.size()), int64_t{tree.is_on_host}, tree.config.text});
}

Result<HeldTree> TreeStore::commit(const Draft& draft, Addition addition, Share share) {
  ENTOMB_TRY(flush(draft, addition));
  Tree tree{.digest = addition.digest,
            .config = std::move(addition.config),
            .is_on_host = addition.is_on_host,
            .source = addition.origin.source,
            .stamp = addition.origin.stamp};
  Dropped dropped;
  ENTOMB_LET(const auto lock, connect(true));
  ENTOMB_TRY(database_->transaction([&]() -> Result<> {
    ENTOMB_LET(const bool is_wanted, is_still_wanted(addition, tree));
    if (!is_wanted) return success();
    std::string top = addition.kept > 0 ? addition.base->layers[addition.kept - 1].id : "";
    for (size_t i = 0; i < addition.layers.size(); ++i) {
      ENTOMB_LET(top, add_layer(formatted("{}/{}", draft.path, i), top, addition.layers[i], addition.name));
    }
    ENTOMB_LET(tree.lock, open_at(layers_.get(), top, O_RDONLY | O_DIRECTORY));
    if (::flock(tree.lock.get(), LOCK_SH | LOCK_NB) < 0)
      return os_error("cannot lock it", errno, ErrorCode::state_failed);
    ::futimens(tree.lock.get(), nullptr);
    ENTOMB_TRY(read_layers(top, tree));
    if (!addition.name.text.empty()) ENTOMB_TRY(put_name(tree, addition.name));
    addition.base.reset();  // So that it can give way to its successor.
    return make_room(addition.name.principal, share, dropped);
  }));
  return tree.lock ? std::make_shared<const Tree>(std::move(tree)) : HeldTree();
}

// A principal is charged once for each layer of its trees, with or without a name, but not for those of the operator's.
Result<bool> TreeStore::fits(const std::string& principal, Share share) {
  ENTOMB_LET(const int64_t count, database_->number("SELECT count(*) FROM named WHERE principal = ?", {principal}));
  ENTOMB_LET(const int64_t all, database_->number("SELECT total(bytes) FROM layers"));
  const int64_t left = as_number(options_.image_capacity) - all;
  if (count > most_trees || left < 0) return false;
  const int64_t most = std::min(as_number(share.most), share.leaves_half ? left : INT64_MAX);
  if (all <= most) return true;
  ENTOMB_LET(const int64_t own, database_->number(R"(
      WITH RECURSIVE
        own AS (SELECT layer AS id FROM named WHERE principal = ?1
                UNION SELECT id FROM layers WHERE principal = ?1 AND id NOT IN (SELECT layer FROM named)
                                              AND id NOT IN (SELECT parent FROM layers)
                UNION SELECT parent FROM own JOIN layers USING (id)),
        operators AS (SELECT layer AS id FROM named WHERE principal = '' AND ?1 != ''
                      UNION SELECT parent FROM operators JOIN layers USING (id))
      SELECT total(bytes) FROM layers WHERE id IN own AND id NOT IN operators)",
                                                  {principal}));
  return own <= most;
}

// Nothing is gained from one that is in use, or that another rests on, unless there are too many names.
Result<bool> TreeStore::evict(const std::string& principal, const std::string& layer) {
  ENTOMB_LET(
      const int64_t is_needed,
      database_->number("SELECT count(*) <= ?2 AND ?3 IN (SELECT parent FROM layers) FROM named WHERE principal = ?1",
                        {principal, most_trees, layer}));
  const Fd folder(::openat(layers_.get(), layer.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (is_needed != 0 || (folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) < 0)) return false;
  ENTOMB_TRY(database_->run("DELETE FROM named WHERE principal = ? AND layer = ? AND (kind OR source != '')",
                            {principal, layer}));
  return true;
}

Result<> TreeStore::make_room(const std::string& principal, Share share, Dropped& dropped) {
  ENTOMB_LET(bool has_room, fits(principal, share));
  if (has_room) return success();
  constexpr const char* may_give_way =
      "SELECT DISTINCT layer FROM named WHERE principal = ? AND (kind OR source != '')";
  std::vector<std::pair<int64_t, std::string>> by_age;
  ENTOMB_TRY(database_->run(may_give_way, {principal}, [&](const Database::Row& row) {
    by_age.emplace_back(last_use(row.text(0)), row.text(0));
  }));
  std::ranges::sort(by_age);
  // A build's steps rest on each other, so one that was passed over may be free to go in the next round.
  for (size_t before = SIZE_MAX; std::exchange(before, by_age.size()) != by_age.size();) {
    std::vector<std::pair<int64_t, std::string>> left;
    for (bool has_changed = true; auto& candidate : by_age) {
      if (has_changed) ENTOMB_TRY(drop_unneeded(dropped));
      ENTOMB_LET(has_room, has_changed ? fits(principal, share) : false);
      if (has_room) return success();
      ENTOMB_LET(has_changed, evict(principal, candidate.second));
      if (!has_changed) left.push_back(std::move(candidate));
    }
    by_age = std::move(left);
  }
  ENTOMB_TRY(drop_unneeded(dropped));
  ENTOMB_LET(has_room, fits(principal, share));
  if (has_room) return success();
  return make_error(ErrorCode::store_full, "there is no room for it beside the images that are saved or in use")
      .with_fix("remove one with entomb image rm, or raise --image-store or a policy's max_images");
}

}  // namespace entomb
