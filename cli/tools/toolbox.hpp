#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "core/base/result.hpp"

namespace entomb::cli {

// What `--tool` gives a job: all that some programs of the caller's need beyond /usr. Every call blocks.
class Toolbox {
 public:
  // `program` is a name on the caller's PATH, or a path.
  Result<> add(const std::string& program);

  // Each is to be seen at its own path. None lies within another.
  [[nodiscard]] std::vector<std::string> mounts() const;
  // For the front of the job's PATH.
  [[nodiscard]] const std::vector<std::string>& search_path() const { return search_path_; }
  [[nodiscard]] const std::map<std::string, std::string>& variables() const { return variables_; }
  // For the user: what is mounted, what is left out, and warnings.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  Result<> add_on_path(const std::string& program, int depth);
  Result<> add_file(std::filesystem::path file, int depth);
  Result<> add_interpreter(const std::filesystem::path& script, int depth);
  void add_installation(const std::filesystem::path& file);
  void add_folder(const std::filesystem::path& folder);

  std::set<std::filesystem::path> folders_;
  std::set<std::string> mounts_;
  std::vector<std::string> search_path_;
  std::map<std::string, std::string> variables_;
  std::vector<std::string> notes_;
};

}  // namespace entomb::cli
