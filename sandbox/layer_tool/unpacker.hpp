#pragma once

#include <unordered_set>

#include "core/layers/layer_writer.hpp"
#include "sandbox/layer_tool/archive_reader.hpp"

namespace entomb::layer_tool {

// Makes one layer of the entries of one or more archives, as OCI's specification has them. A path leads where it would
// for a process whose root is the image.
class Unpacker {
 public:
  // `below` are the layers beneath it, the uppermost first.
  Unpacker(const std::string& folder, std::vector<std::string> below, LayerWriter::Options options);

  // Before each archive but the first.
  void begin_further_archive() { from_this_archive_.emplace(); }
  Result<> add(const ArchiveEntry& entry);
  // The same, but no name means a whiteout.
  Result<> add_as_it_is(const ArchiveEntry& entry);
  // Returns the path that this one leads to, which is a folder of the new layer by then.
  Result<std::string> make_folders(const std::string& path);
  Result<LayerWriter::Written> finish() { return writer_.finish(); }

  // All that the layers show so far.
  [[nodiscard]] const LayerStack& tree() const { return all_; }
  LayerWriter& writer() { return writer_; }

 private:
  void note_written(const std::string& path);
  Result<> add_hard_link(const std::string& path, const std::string& target);
  Result<> hide(const std::string& path);
  Result<> hide_contents(const std::string& folder);

  LayerStack own_;
  LayerStack all_;
  LayerWriter writer_;
  std::optional<std::pair<std::string, std::string>> last_folder_;  // As an entry named it, and where that led.
  // A whiteout hides only what earlier archives have. Unset while the layer holds nothing of those.
  std::optional<std::unordered_set<std::string>> from_this_archive_;
};

}  // namespace entomb::layer_tool
