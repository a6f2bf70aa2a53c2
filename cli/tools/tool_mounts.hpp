#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "cli/tools/installation.hpp"
#include "core/job/request.hpp"

namespace entomb::cli {

// The installations and lone programs that a job gets, and where it sees them.
class ToolMounts {
 public:
  // `top` is a real_place, and the job sees it there.
  void add(const std::filesystem::path& top, std::vector<PublicParts::Part> parts);
  // A link or a #! line may reach a file by way of linked folders, which the job lacks. This shows the installation
  // that holds the file at that spelling too.
  void add_spelling(const std::filesystem::path& spelling);

  // Whether the job sees the file with this real_place.
  [[nodiscard]] bool shows(const std::filesystem::path& file) const;
  // In the order in which to make them.
  [[nodiscard]] Result<std::vector<Mount>> mounts() const;

 private:
  void place_at(const std::filesystem::path& top, const std::vector<PublicParts::Part>& parts);

  std::map<std::filesystem::path, std::vector<PublicParts::Part>> installations_;
  std::map<std::filesystem::path, PublicParts::Part> placed_;  // By where the job sees each.
};

}  // namespace entomb::cli
