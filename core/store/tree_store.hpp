#pragma once

#include <mutex>
#include <set>

#include "core/job/command_defaults.hpp"
#include "core/store/database.hpp"
#include "core/store/store_options.hpp"

namespace entomb {

// An unpacked image, or one state of a cache. It never changes, and stays for as long as any process holds its lock.
struct Tree {
  std::string id;
  std::string root;  // The host path of its files.
  Fd lock;
  std::string digest;
  CommandDefaults defaults;
};

// Images and caches, in the state folder. Each tree belongs to one principal.
// Several processes can use one store, from any thread. Every call blocks.
class TreeStore {
 public:
  // Stored by number, so add to the end.
  enum class Kind { image, cache };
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
  };
  using Held = std::shared_ptr<const Tree>;
  static constexpr int64_t most_trees = 1000;  // Of one principal.

  // `owner` is to own the files: the jobs' host user and group.
  TreeStore(StoreOptions options, std::pair<uid_t, gid_t> owner);

  // These give null for what is not there. An image's digest counts as its name.
  Result<Held> find(const Name& name);
  Result<Held> find_pulled(const std::string& principal, const Origin& origin);
  Result<std::vector<Listed>> list(const std::string& principal, Kind kind);
  // The files go once no job uses them.
  Result<> remove(const Name& name);

  // An empty tree for a helper to fill. Unless it is committed, tidy() removes it once its lock is free.
  Result<Tree> begin();
  // Makes room, within the principal's `share`, by dropping those of its caches and pulled images that have gone unused
  // for longest.
  Result<> commit(const Tree& tree, Size size, const Name& name, const Origin& origin, Size share);
  // Gives a tree that is stored another name.
  Result<> add_name(const Tree& tree, const Name& name, const Origin& origin);
  // Removes the trees that have no name and no user.
  Result<> tidy();

  // Stands in for a cache that is not there yet.
  Result<std::string> empty_folder();
  [[nodiscard]] std::string folder_of_trees() const { return options_.state + "/trees/files"; }
  [[nodiscard]] const StoreOptions& options() const { return options_; }

 private:
  // Without `create`, a store that does not exist leaves `database_` null.
  Result<std::unique_lock<std::mutex>> connect(bool create);
  Result<Held> hold(const char* query, Database::Values values);
  Result<> put_name(const std::string& id, const Name& name, const Origin& origin);
  Result<bool> drop_if_unused(const std::string& id, std::vector<Fd>& locks);
  Result<> drop_nameless(std::vector<Fd>& locks);
  Result<> make_room(const std::string& principal, Size share, std::vector<Fd>& locks);
  [[nodiscard]] int64_t last_use(const std::string& id) const;

  StoreOptions options_;
  const std::pair<uid_t, gid_t> owner_;
  std::mutex mutex_;
  Fd trees_;
  std::set<std::string> stuck_;  // Trees whose lock was waited for in vain. Further jobs do not wait again.
  std::unique_ptr<Database> database_;
};

}  // namespace entomb
