#include "sandbox/supervisor/spawn/programs.hpp"

#include <sys/mman.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"

asm(".pushsection .rodata\n"
    ".balign 4096\n"
    "entomb_launcher_begin: .incbin \"" ENTOMB_LAUNCHER_FILE
    "\"\n"
    "entomb_launcher_end:\n"
    "entomb_layers_begin: .incbin \"" ENTOMB_LAYERS_FILE
    "\"\n"
    "entomb_layers_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char entomb_launcher_begin[], entomb_launcher_end[],
    entomb_layers_begin[], entomb_layers_end[];

namespace entomb {
namespace {

Result<Fd> make_binary(const char* name, std::string_view bytes) {
  constexpr unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  constexpr unsigned executable = 0x10;  // MFD_EXEC, which kernels before 6.3 refuse and do not need.
  Fd binary(::memfd_create(name, flags | executable));
  if (!binary && errno == EINVAL) binary.reset(::memfd_create(name, flags));
  if (!binary)
    return os_error(formatted("cannot make the binary of {} (the sysctl vm.memfd_noexec must be below 2)", name));
  ENTOMB_TRY(write_all(binary.get(), bytes, name));
  if (::fcntl(binary.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
    return os_error(formatted("cannot seal the binary of {}", name));
  return binary;
}

}  // namespace

Result<Fd> make_launcher_binary() {
  return make_binary("entomb-launcher", {entomb_launcher_begin, entomb_launcher_end});
}
Result<Fd> make_layer_tool_binary() { return make_binary("entomb-layers", {entomb_layers_begin, entomb_layers_end}); }

}  // namespace entomb
