#include "sandbox/supervisor/spawn/launcher_binary.hpp"

#include <sys/mman.h>

#include "core/base/files.hpp"

asm(".pushsection .rodata\n"
    ".balign 4096\n"
    "entomb_launcher_begin: .incbin \"" ENTOMB_LAUNCHER_FILE
    "\"\n"
    "entomb_launcher_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char entomb_launcher_begin[], entomb_launcher_end[];

namespace entomb {

Result<Fd> make_launcher_binary() {
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  constexpr unsigned executable = 0x10;  // MFD_EXEC, which kernels before 6.3 refuse and do not need.
  Fd binary(::memfd_create("entomb-launcher", flags | executable));
  if (!binary && errno == EINVAL) binary.reset(::memfd_create("entomb-launcher", flags));
  if (!binary) return os_error("cannot make the launcher's binary (the sysctl vm.memfd_noexec must be below 2)");
  ENTOMB_TRY(write_all(binary.get(), {entomb_launcher_begin, entomb_launcher_end}, "the launcher's binary"));
  if (::fcntl(binary.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0) {
    return os_error("cannot seal the launcher's binary");
  }
  return binary;
}

}  // namespace entomb
