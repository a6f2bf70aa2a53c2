#pragma once

#include "core/layers/node.hpp"

namespace entomb {

// Gives a sink what a stack of layers shows, as one layer.
class LayerCopy {
 public:
  // The new layer is to lie on `below`, so it gets whiteouts for what the source hides there.
  LayerCopy(const LayerStack& source, const LayerStack& below, NodeSink& sink)
      : source_(source), below_(below), sink_(sink) {}

  // The source's top becomes the folder `to`.
  Result<> run(const std::string& to = {});

  // For a folder of the host in the source: what lies in it and cannot be read is left out, as are other mounts, and an
  // owner that has no id here becomes root.
  std::string host_folder;
  std::string first_unreadable;

 private:
  struct Place {
    LayerStack::Folder source;
    LayerStack::Folder below;
    std::string path;  // In the new layer.
  };

  [[nodiscard]] bool is_of_host(const LayerStack::Entry& entry) const;
  [[nodiscard]] Result<Node> node_of(const LayerStack::Entry& entry) const;
  Result<> copy_entry(const Place& folder, const std::string& name, std::vector<Place>& folders);
  Result<> copy_file(const LayerStack::Entry& entry, const std::string& path);

  const LayerStack& source_;
  const LayerStack& below_;
  NodeSink& sink_;
  dev_t host_device_ = 0;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;  // The first path of each file that has more than one.
};

}  // namespace entomb
