#include "cli/job/console.hpp"

#include <sys/stat.h>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

Console::Console(Loop& loop, const Loop::Callback& on_progress)
    : out_(loop, STDOUT_FILENO, on_progress), terminal_{::isatty(STDOUT_FILENO) != 0, ::isatty(STDERR_FILENO) != 0} {
  struct stat out{};
  struct stat err{};
  ::fstat(STDOUT_FILENO, &out);
  ::fstat(STDERR_FILENO, &err);
  if (out.st_dev != err.st_dev || out.st_ino != err.st_ino) err_.emplace(loop, STDERR_FILENO, on_progress);
}

void Console::say(std::string_view message) {
  (*this)[Stream::err].write(formatted("entomb: {}\n", printable(message)));
}

}  // namespace entomb::cli
