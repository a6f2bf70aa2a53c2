// How layers leave the store. Their rows go first. Then their folders move to the drafts, where a crash leaves nothing
// that the next sweep would not find, and where removing them holds up nobody.

#include "core/base/abandoned_folder.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/store/tree_store.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<> TreeStore::remove(const Name& name) {
  int64_t removed = 0;
  const auto delete_names = [&]() -> Result<> {
    ENTOMB_LET(removed, database_->number(
                            "DELETE FROM named WHERE principal = ?1 AND kind = ?2 AND ?3 IN (name, digest) RETURNING 1",
                            {name.principal, static_cast<int64_t>(name.kind), spelling_of(name)}));
    return success();
  };
  {
    ENTOMB_LET(const auto lock, connect(false));
    if (database_) ENTOMB_TRY(database_->transaction_that_frees(delete_names));
  }
  if (removed == 0) {
    return make_error(ErrorCode::not_found, "there is no {} {}", name.kind == Kind::image ? "image" : "cache",
                      quote(name.text));
  }
  ENTOMB_TRY(tidy());
  return success();
}

Result<Size> TreeStore::prune(const std::optional<std::string>& principal) {
  const auto forget_steps = [&] {
    return database_->run(R"(
        WITH RECURSIVE needed AS (SELECT layer AS id FROM named WHERE kind = 0
                                  UNION SELECT parent FROM needed JOIN layers USING (id))
        DELETE FROM named WHERE kind = 2 AND (?1 OR principal = ?2) AND layer NOT IN needed)",
                          {int64_t{!principal}, principal.value_or("")});
  };
  {
    ENTOMB_LET(const auto lock, connect(false));
    if (database_) ENTOMB_TRY(database_->transaction_that_frees(forget_steps));
  }
  return tidy();
}

Result<> TreeStore::drop_unneeded(Dropped& dropped) {
  for (size_t before = SIZE_MAX; std::exchange(before, dropped.layers.size()) != dropped.layers.size();) {
    std::vector<std::pair<std::string, int64_t>> unneeded;
    ENTOMB_TRY(
        database_->run("SELECT id, bytes FROM layers WHERE id NOT IN (SELECT layer FROM named) AND id NOT IN (SELECT "
                       "parent FROM layers)",
                       {}, [&](const Database::Row& row) { unneeded.emplace_back(row.text(0), row.number(1)); }));
    for (const auto& [id, bytes] : unneeded) {
      Fd folder = lock_if_abandoned(layers_.get(), id.c_str());
      if (!folder && ::faccessat(layers_.get(), id.c_str(), F_OK, 0) == 0) continue;
      ENTOMB_TRY(database_->run("DELETE FROM layers WHERE id = ?", {id}));
      dropped.layers.emplace_back(id, std::move(folder));
      dropped.size.bytes += static_cast<uint64_t>(bytes);
    }
  }
  return success();
}

Result<> TreeStore::move_out_rowless() {
  ENTOMB_LET(const std::vector<std::string> folders, list_folder(layers_.get()));
  std::set<std::string> rowless(folders.begin(), folders.end());
  ENTOMB_TRY(
      database_->run("SELECT id FROM layers", {}, [&](const Database::Row& row) { rowless.erase(row.text(0)); }));
  ::mkdir(folder_of_drafts().c_str(), 0755);
  for (const std::string& id : rowless) {
    // On a full disk even the move can fail.
    if (::renameat(layers_.get(), id.c_str(), AT_FDCWD, formatted("{}/{}", folder_of_drafts(), id).c_str()) < 0)
      (void)remove_folder(layers_.get(), id);
  }
  return success();
}

Result<Size> TreeStore::tidy() {
  Dropped dropped;
  {
    ENTOMB_LET(const auto lock, connect(false));
    if (!database_) return Size();
    ENTOMB_TRY(database_->transaction_that_frees([&] {
      dropped = {};
      return drop_unneeded(dropped);
    }));
    dropped.layers.clear();
    ENTOMB_TRY(database_->transaction([&] { return move_out_rowless(); }));
  }
  sweep_drafts();
  ENTOMB_LET(const auto lock, connect(false));
  database_->restore_reserve();
  return dropped.size;
}

// What cannot be removed now is left to a later call.
void TreeStore::sweep_drafts() const {
  const auto drafts = open_at(AT_FDCWD, folder_of_drafts(), O_RDONLY | O_DIRECTORY);
  if (!drafts) return;
  const int folder = drafts.value().get();
  (void)sweep_unlocked(folder, "", [&](int, const std::string& name) { (void)remove_folder(folder, name); });
}

}  // namespace entomb
