#include "cli/job/stdin_hint.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

// What the calling script has as its own stdin was not meant for this command. It often feeds a loop.
bool is_callers_own_stdin() {
  struct stat ours{};
  struct stat theirs{};
  return ::fstat(STDIN_FILENO, &ours) == 0 && ::stat(formatted("/proc/{}/fd/0", ::getppid()).c_str(), &theirs) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

bool has_unread_stdin() {
  int waiting = 0;
  return ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0 && !is_callers_own_stdin();
}

bool reads_what_is_typed(const std::vector<std::string>& argv) {
  constexpr std::string_view programs[] = {"sh",      "bash", "dash", "zsh",  "fish", "python",
                                           "python3", "node", "ruby", "perl", "cat"};
  return argv.size() == 1 && std::ranges::count(programs, argv[0].substr(argv[0].rfind('/') + 1)) > 0;
}

}  // namespace

std::optional<std::string> hint_at_stdin(const Request& request, const JobResult& result) {
  if (request.standard_input || request.partner || result.verdict != Verdict::exited) return std::nullopt;
  if (::isatty(STDIN_FILENO) != 0) {
    if (!reads_what_is_typed(request.argv)) return std::nullopt;
    return formatted("{} had no stdin, so it ended at once; pass -it to type to it", quote(request.argv[0]));
  }
  // In a script a pipe is often inherited by chance, so there the hint waits for a job that printed nothing.
  const bool noticed = result.out.bytes + result.err.bytes == 0 || ::isatty(STDERR_FILENO) != 0;
  if (!noticed || !has_unread_stdin()) return std::nullopt;
  return "the job had no stdin, and yours is unread; pass -i to give it to the job";
}

}  // namespace entomb::cli
