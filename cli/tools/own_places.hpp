#pragma once

#include <filesystem>
#include <vector>

#include "cli/project.hpp"

namespace entomb::cli {

// Where the user keeps programs: /usr, the folders on their PATH, and those in which version managers install. Only the
// user's environment says where that is, and no part of the project counts.
class OwnPlaces {
 public:
  explicit OwnPlaces(const Project& project);

  // These two take a real_place.
  [[nodiscard]] bool holds(const std::filesystem::path& file) const;
  // Whether it is one of the user's interpreters, which is all that another's file may ask for.
  [[nodiscard]] bool has_interpreter(const std::filesystem::path& file) const;

  // As the PATH spells them.
  [[nodiscard]] const std::vector<std::filesystem::path>& search_path() const { return search_path_; }

 private:
  const Project& project_;
  std::vector<std::filesystem::path> search_path_;
  std::vector<std::filesystem::path> shelves_;  // Each holds installations.
};

// Such as python3.12 or node.
bool names_an_interpreter(const std::string& name);
bool is_seen_by_every_job(const std::filesystem::path& path);

// The folder that the variable names, or else `in_home` in the user's home. Empty if neither is absolute.
std::filesystem::path users_folder(const char* variable_name, const char* in_home);

}  // namespace entomb::cli
