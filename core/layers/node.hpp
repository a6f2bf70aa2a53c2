#pragma once

#include <functional>
#include <map>

#include "core/layers/layer_stack.hpp"

namespace entomb {

// All that a layer keeps of a file, a folder, a link or a FIFO, but for a file's bytes.
struct Node {
  static Result<Node> of(const LayerStack::Entry& entry);
  // Extended attributes of users, ACLs and file capabilities. Those of overlayfs would change what a layer means.
  static bool keeps_attribute(std::string_view name);

  mode_t mode = S_IFDIR | 0755;
  uid_t uid = 0;
  gid_t gid = 0;
  timespec modified{};
  uint64_t size = 0;   // Of a file.
  std::string target;  // Of a link.
  std::map<std::string, std::string> attributes;
  bool is_opaque = false;  // Of a folder.
};

// Gives a file's bytes to the sink, in order. What it skips is a hole.
using ChunkSink = std::function<Result<>(uint64_t offset, std::string_view bytes)>;
using Content = std::function<Result<>(const ChunkSink&)>;

// That of an open file, which must outlive it.
Content content_of(int file, uint64_t size);

// Takes a tree, entry by entry. A folder comes before what it holds, and the top has an empty path.
class NodeSink {
 public:
  virtual ~NodeSink() = default;
  virtual Result<> add(const std::string& path, const Node& node, const Content& content) = 0;
  virtual Result<> add_hard_link(const std::string& path, const std::string& existing) = 0;
  virtual Result<> add_whiteout(const std::string& path) = 0;
};

}  // namespace entomb
