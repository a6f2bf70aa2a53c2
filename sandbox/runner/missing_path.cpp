#include "sandbox/runner/missing_path.hpp"

#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace entomb::launcher {
namespace {

using PathText = std::array<char, PATH_MAX>;

bool assign(PathText& path, std::initializer_list<std::string_view> pieces) {
  PathText joined{};
  size_t size = 0;
  for (const std::string_view piece : pieces) {
    if (piece.size() >= joined.size() - size) return false;
    std::ranges::copy(piece, &joined[size]);
    size += piece.size();
  }
  path = joined;
  return size > 0;
}

// The job chooses the files, and with `explain` it is init that looks at them. So the whole search has this many steps.
class Effort {
 public:
  bool spend() { return left_-- > 0; }

 private:
  int left_ = 64;
};

// Replaces the last link in `path` that exists with its target, if that link dangles.
bool follow_dangling_link(PathText& path, Effort& effort) {
  const std::string_view whole = path.data();
  for (size_t end = whole.size(); end != 0 && end != std::string_view::npos; end = whole.rfind('/', end - 1)) {
    PathText link{};
    PathText target{};
    std::copy_n(whole.begin(), end, link.begin());
    if (!effort.spend() || ::access(link.data(), F_OK) == 0) return false;
    if (::readlink(link.data(), target.data(), target.size() - 1) < 0) continue;
    const size_t folder_size = target[0] == '/' ? 0 : whole.rfind('/', end - 1) + 1;
    return assign(path, {{path.data(), folder_size}, target.data(), path.data() + end});
  }
  return false;
}

bool read_loader(int file, const Elf64_Ehdr& header, PathText& path) {
  constexpr size_t most_segments = 16;  // The loader's comes before any that is loaded.
  for (size_t i = 0; i < std::min<size_t>(header.e_phnum, most_segments); ++i) {
    Elf64_Phdr segment{};
    if (::pread(file, &segment, sizeof segment, static_cast<off_t>(header.e_phoff + i * sizeof segment)) <= 0) break;
    if (segment.p_type != PT_INTERP) continue;
    PathText loader{};
    return ::pread(file, loader.data(), loader.size() - 1, static_cast<off_t>(segment.p_offset)) > 0 &&
           assign(path, {loader.data()});
  }
  return false;
}

// Replaces `path` with the program that its #! line or its ELF header names.
bool follow_interpreter(PathText& path, Effort& effort) {
  if (struct stat status{}; !effort.spend() || ::stat(path.data(), &status) < 0 || !S_ISREG(status.st_mode))
    return false;
  const Fd file(::open(path.data(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::array<char, 257> start{};  // The kernel reads 256 bytes of a #! line.
  if (::read(file.get(), start.data(), start.size() - 1) < 2) return false;
  if (std::memcmp(start.data(), ELFMAG, SELFMAG) == 0) {
    Elf64_Ehdr header{};
    std::memcpy(&header, start.data(), sizeof header);
    return header.e_ident[EI_CLASS] == ELFCLASS64 && read_loader(file.get(), header, path);
  }
  if (start[0] != '#' || start[1] != '!') return false;
  const char* const name = &start[2] + std::strspn(&start[2], " \t");
  return assign(path, {{name, std::strcspn(name, " \t\n")}});
}

}  // namespace

void find_missing_path(const char* program, wire::FailedPath& missing) {
  Effort effort;
  PathText path{};
  if (!assign(path, {program})) return;
  int steps = 0;
  while (follow_dangling_link(path, effort) || follow_interpreter(path, effort)) ++steps;
  if (steps > 0 && ::access(path.data(), F_OK) < 0) std::copy_n(path.begin(), missing.size(), missing.begin());
}

}  // namespace entomb::launcher
