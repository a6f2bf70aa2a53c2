#pragma once

#include "core/base/digest.hpp"
#include "core/layers/node.hpp"
#include "core/text/units.hpp"

namespace entomb {

// Writes one layer into an empty folder. An entry replaces what has its path, but a folder stays if the entry is one
// too. No path passes through a link. It must run with the right to write whatever it has made.
class LayerWriter final : public NodeSink {
 public:
  enum class Owners {
    as_given,   // For ids of the host.
    in_range,   // An id above 65535 becomes nobody.
    none_kept,  // All stays the writer's own.
  };
  struct Options {
    Size most = unlimited_size;
    Owners owners = Owners::as_given;
    bool has_layers_below = false;
    bool is_hashed = false;
  };
  struct Written {
    Size size;  // Each entry counts as a block at least.
    bool has_other_owners = false;
    std::string digest;  // If it was hashed.
    std::vector<std::string> warnings;
  };

  LayerWriter(std::string root, Options options);

  // A device becomes an empty file, and a socket is left out. Past `most`, the error is `too_large`.
  Result<> add(const std::string& path, const Node& node, const Content& content) override;
  Result<> add_hard_link(const std::string& path, const std::string& existing) override;
  Result<> add_whiteout(const std::string& path) override;
  // Returns whether anything was there.
  Result<bool> remove(const std::string& path);
  Result<Written> finish();

 private:
  // Writing into a folder changes its time, and what is written there inherits from it. So a folder gets its node only
  // as the writer leaves it.
  struct OpenFolder {
    std::string path;
    Node node;
  };

  [[nodiscard]] std::string file_of(const std::string& path) const { return root_ + "/" + path; }
  Result<> go_to(const std::string& folder);
  Result<> leave_folder();
  Result<> make_place(const std::string& path, std::string_view description);
  Result<> add_folder(const std::string& path, const Node& node);
  Result<> write_file(const std::string& path, const Node& node, const Content& content);
  Result<> set_owner(const std::string& path, const Node& node);
  Result<> apply(const std::string& path, const Node& node);
  Result<> count(uint64_t bytes);
  void hash(std::string_view text);
  void warn_once(std::string_view what, const std::string& path);

  std::string root_;
  Options options_;
  std::vector<OpenFolder> open_;
  Sha256 hash_;
  Written written_;
  uint64_t next_look_at_disk_ = 0;
};

}  // namespace entomb
