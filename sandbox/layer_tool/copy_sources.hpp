#pragma once

#include "core/base/digest.hpp"
#include "core/dockerfile/exclusions.hpp"
#include "core/text/fields.hpp"
#include "sandbox/layer_tool/archive_reader.hpp"

namespace entomb::layer_tool {

// The files that a COPY or an ADD names, in the folder /from. No link leads out of that: it is their root.
class CopySources {
 public:
  struct Source {
    std::string name;  // As it was named, though it may be a link.
    std::string path;  // Where that leads.
    LayerStack::Entry entry;
  };
  // An entry's path starts from its source. It is empty if the source is no folder.
  using Take = std::function<Result<>(const ArchiveEntry&)>;

  // `copy` is as sandbox/image/build_jobs.cpp writes it.
  explicit CopySources(const Field& copy);

  [[nodiscard]] Result<std::vector<Source>> find() const;
  // A folder comes before what it holds. `take` must read all of each file.
  Result<> walk(const Source& source, const Take& take);
  // Of all that has been walked, but for its times.
  std::string digest() { return hash_.finish(); }

 private:
  struct OpenFolder {
    LayerStack::Folder folder;
    std::string path;
    std::vector<std::string> ahead;             // Its next name is last.
    std::optional<LayerStack::Entry> withheld;  // It is left out, unless something in it is kept.
  };

  [[nodiscard]] Result<std::vector<std::string>> expand(const std::string& pattern) const;
  [[nodiscard]] Result<std::optional<Source>> follow(const std::string& path) const;
  [[nodiscard]] Result<OpenFolder> open(LayerStack::Folder folder, std::string path) const;
  Result<> visit_next(std::vector<OpenFolder>& way, const Take& take);
  Result<> give(const std::string& path, const LayerStack::Entry& entry, const Take& take);

  const LayerStack root_{{"/from"}};
  std::vector<std::string> patterns_;
  dockerfile::Exclusions ignored_;
  dockerfile::Exclusions excluded_;
  bool keeps_owners_;
  bool is_exact_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;  // The first path of each file that has more than one.
  Sha256 hash_;
};

}  // namespace entomb::layer_tool
