#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "cli/commands.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/path_checks.hpp"
#include "core/base/fd.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

void prepare_process() {
  // If the caller closed one of fds 0 to 2, the next file opened would take its place.
  for (Fd next(::open("/dev/null", O_RDWR)); next && next.get() <= STDERR_FILENO;
       next.reset(::open("/dev/null", O_RDWR))) {
    next.release();
  }
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGCHLD, SIG_DFL);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

Result<int> dispatch(std::vector<std::string> words) {
  ENTOMB_LET(const Arguments arguments, parse_arguments(std::move(words)));
  ENTOMB_TRY(refuse_project_links(arguments));
  for (const Command& command : commands()) {
    if (arguments.command == command.name) return command.run(arguments);
  }
  std::fputs(arguments.help.c_str(), stdout);
  return 0;
}

}  // namespace
}  // namespace entomb::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a fault in the table of flags throws, and that should abort.
int main(int argc, char** argv) {
  entomb::cli::prepare_process();
  const auto status = entomb::cli::dispatch({argv + std::min(argc, 1), argv + argc});
  if (status) return status.value();
  std::fprintf(stderr, "entomb: %s\n", entomb::printable(status.error().message).c_str());
  return entomb::cli::exit_refused;
}
