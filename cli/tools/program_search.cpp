#include "cli/tools/program_search.hpp"

#include <climits>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/spawn/child.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> search(const std::string& name) {
  const char* const search_path = std::getenv("PATH");
  std::vector<std::string> folders = split(search_path != nullptr ? search_path : "", ':');
  if (name.find('/') != std::string::npos) folders = {"."};
  for (const std::string& folder : folders) {
    fs::path path = fs::path(absolute_path(fs::path(folder) / name)).lexically_normal();
    if (is_program(path)) return path;
  }
  return std::nullopt;
}

// pyenv, rbenv, asdf and their kin keep stand-ins in ~/.NAME/shims. Those of rustup are links to rustup itself.
std::optional<fs::path> manager_of(const fs::path& program) {
  const fs::path folder = program.parent_path();
  std::error_code error;
  if (program.filename() != "rustup" && fs::equivalent(program, folder / "rustup", error)) return folder / "rustup";
  if (folder.filename() != "shims") return std::nullopt;
  std::string name = folder.parent_path().filename();
  name.erase(0, name.find_first_not_of('.'));
  const fs::path own = folder.parent_path() / "bin" / name;
  return is_program(own) ? own : search(name);
}

// The manager is the caller's own, and runs on the host. It only names a path, and is told to download nothing.
Result<fs::path> ask(const fs::path& manager, const std::string& name) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) < 0) return os_error("cannot make a pipe");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  ENTOMB_LET(Child child, Child::start({"/bin/sh", "-c", R"(cd "$1" && RUSTUP_AUTO_INSTALL=0 exec "$2" which "$3" >&3)",
                                        "sh", absolute_path("."), manager, name},
                                       environ, std::array{writer.get()}));
  writer.reset();
  const auto answer = read_all(reader.get(), "its answer", PATH_MAX);
  const fs::path path = answer ? trim(answer.value()) : "";
  if (answer && child.wait() == 0 && path.is_absolute() && is_program(path)) return path.lexically_normal();
  return make_error(ErrorCode::usage, "{} has no such program for this folder", quote(manager.native()))
      .with_fix("choose a version with it, or give the real program's path");
}

}  // namespace

bool is_program(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && ::access(path.c_str(), X_OK) == 0;
}

Result<fs::path> find_program(const std::string& program) {
  const std::optional<fs::path> found = search(program);
  if (!found) {
    return make_error(ErrorCode::usage, "it is no program{}",
                      program.find('/') == std::string::npos ? " on your PATH" : "")
        .with_fix("name one, as in --tool pytest or --tool .venv/bin/python");
  }
  const std::optional<fs::path> manager = manager_of(*found);
  return manager ? ask(*manager, found->filename()) : *found;
}

}  // namespace entomb::cli
