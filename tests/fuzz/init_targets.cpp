#include "tests/fuzz/init_targets.hpp"

#include <sys/mman.h>
#include <sys/socket.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "sandbox/init/witness/attempts.hpp"
#include "sandbox/runner/missing_path.hpp"

namespace entomb {

void fuzz_lookup(std::string_view query) {
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "socketpair");
  const Fd job(ends[0]);
  const Fd resolver(ends[1]);
  ::send(job.get(), query.data(), query.size(), 0);
  launcher::ClueBook book;
  launcher::refuse_lookup(resolver, book);
  for (const auto& entry : book.entries()) require(entry.text.back() == '\0', "a name has no end");
}

void fuzz_program(std::string_view bytes) {
  const Fd file(::memfd_create("program", MFD_CLOEXEC));
  require(static_cast<bool>(write_all(file.get(), bytes, "the program")), "write");
  wire::FailedPath missing{};
  launcher::find_missing_path(formatted("/proc/self/fd/{}", file.get()).c_str(), missing);
}

}  // namespace entomb
