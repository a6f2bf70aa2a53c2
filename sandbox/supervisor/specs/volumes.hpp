#pragma once

#include <map>
#include <mutex>

#include "core/job/request.hpp"
#include "core/store/tree_store.hpp"

namespace entomb {

// The volumes that sandboxes hold. A volume is one principal's, and is removed when its last holder lets go of it.
// Any thread may use this.
class Volumes {
 public:
  struct Held {
    // Whoever measures the volume may keep this a little longer, which does not keep the name.
    std::shared_ptr<const TemporaryFolder> folder;
    std::string path;  // Of what is mounted.
    bool is_file = false;
  };
  using Share = std::function<std::shared_ptr<const TemporaryFolder>(TemporaryFolder)>;

  // `share` is to see that a folder is removed where that may block.
  Volumes(TreeStore& store, Share share) : store_(store), share_(std::move(share)) {}

  // Blocks. Makes an empty one if nobody holds it.
  Result<std::shared_ptr<const Held>> hold(const std::string& principal, const Volume& volume);

 private:
  using Key = std::pair<std::string, std::string>;

  Result<Held> make(const Volume& volume);
  // The one that is held already, or else `made`, which may be null.
  std::shared_ptr<const Held> find_or_add(const Key& key, const std::shared_ptr<const Held>& made);

  TreeStore& store_;
  Share share_;
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const Held>> held_;
};

using HeldVolumes = std::vector<std::shared_ptr<const Volumes::Held>>;

}  // namespace entomb
