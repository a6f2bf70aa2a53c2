#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "cli/tools/own_places.hpp"
#include "cli/tools/tool_mounts.hpp"
#include "core/base/result.hpp"

namespace entomb::cli {

// What `--tool` gives a job: all that some programs of the caller's need beyond /usr. Every call blocks.
//
// A program leads to others, through links, #! lines and pyvenv.cfg. There is one rule for following those: a file in
// the user's OwnPlaces may lead anywhere, and any other only to what the job gets anyway, or to an interpreter there.
class Toolbox {
 public:
  explicit Toolbox(Project project) : project_(std::move(project)), own_(project_) {}
  Toolbox(const Toolbox&) = delete;

  // Each is a name on the caller's PATH, or a path.
  Result<> add(const std::vector<std::string>& programs);

  [[nodiscard]] Result<std::vector<Mount>> mounts() const { return mounts_.mounts(); }
  // For the front of the job's PATH.
  [[nodiscard]] const std::vector<std::string>& search_path() const { return search_path_; }
  [[nodiscard]] const std::map<std::string, std::string>& variables() const { return variables_; }
  // For the user: what is mounted, what is left out, and warnings.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  enum class NamedBy { user, own_file, other_file };

  // A program that the job sees.
  struct Admitted {
    std::filesystem::path place;  // A real_place.
    bool is_own = false;
  };

  Result<Admitted> admit_on_path(const std::string& program);
  Result<Admitted> admit(const std::filesystem::path& file, NamedBy named_by);
  [[nodiscard]] Result<> check_folder_links(const std::filesystem::path& file, NamedBy named_by) const;
  // Admits all that `program` leads to.
  Result<> follow(const Admitted& program, int depth);
  Result<> follow_to(const std::filesystem::path& file, const Admitted& from, int depth);
  Result<> follow_to_name(const std::string& name, const Admitted& from, int depth);
  Result<> add_installation(const Admitted& program);
  Result<> add_folder(const std::filesystem::path& folder, bool is_in_project);

  Project project_;
  OwnPlaces own_;
  ToolMounts mounts_;
  std::map<std::filesystem::path, std::filesystem::path> base_pythons_;  // Of virtualenvs, until they are followed.
  std::vector<std::string> search_path_;
  std::map<std::string, std::string> variables_;
  std::vector<std::string> notes_;
};

}  // namespace entomb::cli
