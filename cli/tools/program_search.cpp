#include "cli/tools/program_search.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include "cli/environment.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

namespace fs = std::filesystem;

bool is_program(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && ::access(path.c_str(), X_OK) == 0;
}

Result<fs::path> find_program(const std::string& program) {
  const bool is_path = program.find('/') != std::string::npos;
  for (const std::string& folder : split(is_path ? "." : variable("PATH").value_or(""), ':')) {
    fs::path path = fs::path(absolute_path(fs::path(folder) / program)).lexically_normal();
    if (is_program(path)) return path;
  }
  return make_error(ErrorCode::usage, "it is no program{}", is_path ? "" : " on your PATH")
      .with_fix("name one, as in --tool pytest or --tool .venv/bin/python");
}

std::string interpreter_of(const fs::path& script) {
  std::array<char, 257> start{};  // The kernel reads 256 bytes of a #! line.
  std::ifstream(script).get(start.data(), start.size());
  const std::string_view line = start.data();
  if (!line.starts_with("#!")) return "";
  const std::vector<std::string> words = split(trim(line.substr(2)), ' ');
  if (words.empty()) return "";
  if (!words[0].ends_with("/env")) return words[0].starts_with('/') ? words[0] : "";
  const auto name = std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
    return !word.starts_with('-') && word.find('=') == std::string::npos;
  });
  return name == words.end() ? "" : *name;
}

}  // namespace entomb::cli
