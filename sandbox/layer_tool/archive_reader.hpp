#pragma once

#include "core/layers/node.hpp"

namespace entomb::layer_tool {

struct ArchiveEntry {
  std::string path;
  std::string hard_link;  // If it is not empty, the entry is another name for this path.
  Node node;
  Content content;
};

// Reads a tar archive, which may be compressed with gzip or zstd, to its very end. Returns the digest that it has
// uncompressed. It is hostile, and so are the paths in it.
Result<std::string> read_archive(int fd, const std::function<Result<>(const ArchiveEntry&)>& take);

}  // namespace entomb::layer_tool
