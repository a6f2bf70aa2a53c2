#pragma once

#include "core/base/files.hpp"
#include "core/layers/node.hpp"

namespace entomb::layer_tool {

struct ArchiveEntry {
  std::string path;
  std::string hard_link;  // If it is not empty, the entry is another name for this path.
  Node node;
  Content content;
};

// Returns false, and gives the sink nothing, unless the file is compressed with gzip, zstd, xz or bzip2.
Result<bool> decompress(int fd, const ByteSink& sink);

// Whether read_archive() would find an entry in it. It leaves the file at its start.
bool is_archive(int fd);

// Reads a tar archive, which may be compressed in those ways, to its very end. Returns the digest that it has
// uncompressed. It is hostile, and so are the paths in it.
Result<std::string> read_archive(int fd, const std::function<Result<>(const ArchiveEntry&)>& take);

}  // namespace entomb::layer_tool
