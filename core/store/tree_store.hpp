#pragma once

#include <mutex>
#include <set>

#include "core/base/locked_folder.hpp"
#include "core/store/database.hpp"
#include "core/store/store_options.hpp"
#include "core/store/tree.hpp"

namespace entomb {

// Images and caches, in the state folder. Each is a name, which belongs to one principal, for a list of layers.
// Several processes can use one store, from any thread. Every call blocks.
class TreeStore {
 public:
  // Stored by number, so add to the end.
  enum class Kind { image, cache, step };
  // A build's step is named by its key. This, with a tag, names the tree on which that tag's last RUN failed.
  static constexpr std::string_view before_failure = "failed/";
  struct Name {
    std::string principal;
    Kind kind = Kind::image;
    std::string text;
  };
  // Where an image was pulled from. One without a source was saved, and never gives way to another.
  struct Origin {
    std::string source;
    std::string stamp;  // Changes when a source on the host does.
  };
  struct Listed {
    std::string name;
    std::string digest;
    std::string source;
    Size size;
    int64_t used_ns = 0;
    std::string principal;
  };
  // How much a principal may store.
  struct Share {
    Size most = unlimited_size;
    bool leaves_half = false;  // And no more than half of the room that the others leave.
  };
  // A folder for a helper or a job to fill. It goes with this, or else with the next tidy() after a crash.
  struct Draft {
    TemporaryFolder folder;
    std::string path;  // Of the folder in it that belongs to the jobs' user.
  };
  // A tree that is to be stored.
  struct Addition {
    HeldTree base;
    size_t kept = 0;            // How many of the base's layers it has.
    std::vector<Layer> layers;  // On top of those, and without ids. They lie in the draft, as 0, 1 and so on.
    std::string digest;
    ImageConfig config;
    bool is_on_host = false;
    Name name;  // Without a text, the tree lasts only while it is held.
    Origin origin;
    // For a cache. It is dropped if the name has come to mean another tree than the base.
    bool gives_way = false;
  };
  static constexpr int64_t most_trees = 10'000;  // Of one principal.

  // `owner` is to own the files: the jobs' host user and group.
  TreeStore(StoreOptions options, std::pair<uid_t, gid_t> owner);

  // These give null for what is not there. An image's digest counts as its name.
  Result<HeldTree> find(const Name& name);
  Result<HeldTree> find_pulled(const std::string& principal, const Origin& origin);
  // An image of the principal or of the operator that has this layer, and that `may_use` agrees to.
  Result<HeldTree> find_with_layer(const std::string& principal, const std::string& key,
                                   const std::function<bool(const Listed&)>& may_use);
  // Without a principal, everyone's.
  Result<std::vector<Listed>> list(const std::optional<std::string>& principal, Kind kind);
  // The principal's images, and then those of the operator that `may_run` agrees to, unless it has one of that name.
  Result<std::vector<Listed>> list_usable(const std::string& principal,
                                          const std::function<bool(const std::string& name)>& may_run);

  // For a name that only one should make at a time, in any process. The fd is closed if another has the lock.
  Result<Fd> try_to_lock(const Name& name);
  Result<Draft> begin();
  // Makes room, within the principal's share, by dropping those of its caches, build steps and pulled images that have
  // gone unused for longest. It gives null if the addition has given way. Follow it with tidy().
  Result<HeldTree> commit(const Draft& draft, Addition addition, Share share);
  // Whether the file system can hold whiteouts, and lie beneath two overlays. If not, each tree must be one layer.
  Result<bool> can_stack_layers();
  // Stands in for a cache that is not there yet.
  Result<std::string> empty_folder();

  // These work on a full disk. The files go once no job uses them.
  Result<> remove(const Name& name);
  // Removes the layers that no name and no job needs, and what a crash has left. Returns the layers' size.
  Result<Size> tidy();
  // The same, after it has forgotten the build steps that no image rests on. Without a principal, everyone's.
  Result<Size> prune(const std::optional<std::string>& principal);
  // Only what a crash has left of drafts. It needs no database.
  void sweep_drafts() const;

  [[nodiscard]] std::string folder_of_drafts() const { return options_.state + "/trees/drafts"; }
  [[nodiscard]] const StoreOptions& options() const { return options_; }

 private:
  // Layers whose rows are being deleted. Each stays locked until the transaction has ended.
  struct Dropped {
    std::vector<std::pair<std::string, Fd>> layers;
    Size size;
  };

  [[nodiscard]] std::string folder_of_layers() const { return options_.state + "/trees/files"; }
  // Without `create`, a store that does not exist leaves `database_` null.
  Result<std::unique_lock<std::mutex>> connect(bool create);
  Result<HeldTree> hold(const char* query, Database::Values values);
  Result<bool> read_layers(const std::string& top, Tree& tree);
  Result<> give_own_files(const Tree& tree);
  [[nodiscard]] int64_t last_use(const std::string& layer) const;

  // In tree_store_additions.cpp.
  Result<> flush(const Draft& draft, const Addition& addition);
  Result<bool> is_still_wanted(const Addition& addition, Tree& tree);
  Result<std::string> add_layer(const std::string& from, const std::string& parent, const Layer& layer,
                                const Name& name);
  Result<> put_name(const Tree& tree, const Name& name);
  Result<bool> fits(const std::string& principal, Share share);
  Result<bool> evict(const std::string& principal, const std::string& layer);
  Result<> make_room(const std::string& principal, Share share, Dropped& dropped);

  // In tree_store_removals.cpp.
  Result<> drop_unneeded(Dropped& dropped);
  Result<> move_out_rowless();

  StoreOptions options_;
  const std::pair<uid_t, gid_t> owner_;
  std::mutex mutex_;
  Fd layers_;
  std::optional<bool> can_stack_layers_;
  std::set<std::string> stuck_;  // Layers whose lock was waited for in vain. Further jobs do not wait again.
  std::unique_ptr<Database> database_;
};

// As in Docker, an image's tag is "latest" unless it has another.
std::string_view spelling_of(const TreeStore::Name& name);

}  // namespace entomb
