#include "cli/job/stdin_hint.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

// A file that has been read in part belongs to a loop in the caller's script.
bool has_unread_stdin() {
  int waiting = 0;
  return ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0 && ::lseek(STDIN_FILENO, 0, SEEK_CUR) <= 0;
}

bool reads_what_is_typed(const std::vector<std::string>& argv) {
  constexpr std::string_view programs[] = {"sh",      "bash", "dash", "zsh",  "fish", "python",
                                           "python3", "node", "ruby", "perl", "cat"};
  return argv.size() == 1 && std::ranges::count(programs, argv[0].substr(argv[0].rfind('/') + 1)) > 0;
}

}  // namespace

std::optional<std::string> hint_at_stdin(const Request& request, const JobResult& result) {
  if (request.standard_input || result.verdict != Verdict::exited) return std::nullopt;
  if (::isatty(STDIN_FILENO) != 0) {
    if (!reads_what_is_typed(request.argv)) return std::nullopt;
    return formatted("{} had no stdin, so it ended at once; pass -i to type to it, though it gets no terminal",
                     quote(request.argv[0]));
  }
  // In a script a pipe is often inherited by chance, so there the hint waits for a job that printed nothing.
  const bool noticed = result.out.bytes + result.err.bytes == 0 || ::isatty(STDERR_FILENO) != 0;
  if (!noticed || !has_unread_stdin()) return std::nullopt;
  return "the job had no stdin, and yours is unread; pass -i to give it to the job";
}

}  // namespace entomb::cli
