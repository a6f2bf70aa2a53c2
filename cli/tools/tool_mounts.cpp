#include "cli/tools/tool_mounts.hpp"

#include <algorithm>

#include "cli/tools/credentials.hpp"
#include "cli/tools/own_places.hpp"
#include "core/base/files.hpp"

namespace entomb::cli {

namespace fs = std::filesystem;

void ToolMounts::add(const fs::path& top, std::vector<PublicParts::Part> parts) {
  place_at(top, parts);
  installations_[top] = std::move(parts);
}

void ToolMounts::place_at(const fs::path& top, const std::vector<PublicParts::Part>& parts) {
  for (const PublicParts::Part& part : parts) placed_.emplace(part.name.empty() ? top : top / part.name, part);
}

void ToolMounts::add_spelling(const fs::path& spelling) {
  if (is_seen_by_every_job(spelling)) return;
  for (fs::path above = spelling; above.has_relative_path(); above = above.parent_path()) {
    const auto found = installations_.find(above == spelling ? real_place(above) : real_path(above));
    if (found != installations_.end()) return place_at(above, found->second);
  }
}

bool ToolMounts::shows(const fs::path& file) const {
  return is_seen_by_every_job(file) || std::ranges::any_of(placed_, [&](const auto& entry) {
           const auto& [place, part] = entry;
           return is_within(file.native(), place.native()) &&
                  std::ranges::count(part.covered, file.lexically_relative(place).native()) == 0;
         });
}

Result<std::vector<Mount>> ToolMounts::mounts() const {
  std::vector<Mount> all;
  std::vector<std::string> sources;
  std::vector<std::string> covered;
  fs::path outer;
  // The map has what lies within a folder right after it, and the folder's mount shows that already.
  for (const auto& [place, part] : placed_) {
    if (!outer.empty() && is_within(place.native(), outer.native())) continue;
    outer = place;
    all.push_back({part.from, place});
    sources.push_back(part.from);
    for (const std::string& file : part.covered) covered.push_back(place / file);
  }
  if (covered.empty()) return all;
  ENTOMB_LET(const std::string cover, empty_file(sources));
  for (const std::string& file : covered) all.push_back({cover, file});
  return all;
}

}  // namespace entomb::cli
