#pragma once

#include <memory>

#include "core/base/fd.hpp"
#include "core/job/image_config.hpp"
#include "core/text/units.hpp"

namespace entomb {

// A folder in overlayfs's own form. It is stored once, and never changes.
struct Layer {
  std::string id;
  std::string key;  // A digest of what it holds, and of the key of the layer beneath it.
  Size size;
  uid_t first_uid = 0;  // Of the range of ids that its owners are from. It is 0 if all of its files are root's.
};

// An image, or one state of a cache. Its layers stay for as long as any process holds its lock.
struct Tree {
  static constexpr size_t most_layers = 100;  // Their names must fit in a mount's options.

  [[nodiscard]] std::string root_of(const Layer& layer) const { return folder + "/" + layer.id + "/root"; }
  // The uppermost first, as LayerStack takes them.
  [[nodiscard]] std::vector<std::string> roots() const {
    std::vector<std::string> all;
    all.reserve(layers.size());
    for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) all.push_back(root_of(*layer));
    return all;
  }
  // Of the lowest `count` layers.
  [[nodiscard]] Size size(size_t count = SIZE_MAX) const {
    Size total;
    for (size_t i = 0; i < std::min(count, layers.size()); ++i) total.bytes += layers[i].size.bytes;
    return total;
  }

  std::string folder;         // The host path of the folder that holds all layers.
  std::vector<Layer> layers;  // The lowest first.
  Fd lock;
  std::string digest;
  ImageConfig config;
  bool is_on_host = false;  // It is a snapshot of a sandbox without an image, so it has only the writable folders.
  std::string source;       // As in TreeStore::Origin.
  std::string stamp;        // Of that source. A cache gets a new one when it is made anew.
};

using HeldTree = std::shared_ptr<const Tree>;

}  // namespace entomb
