#include "sandbox/init/dump_entry.hpp"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "sandbox/wire/warm.hpp"

namespace entomb::launcher {

#ifdef __x86_64__
Try<> enter_dump(pid_t command, const Handover::Dump& dump) {
  constexpr long call_and_jump_to_result = 0xe0ff050f;  // syscall; jmp *%rax
  user_regs_struct registers{};
  ENTOMB_TRY(check(Step::warm, ::ptrace(PTRACE_GETREGS, command, nullptr, &registers)));
  registers.rax = SYS_mmap;
  registers.rdi = wire::dump_address;
  registers.rsi = wire::dump_head_size;
  registers.rdx = PROT_READ | PROT_EXEC;
  registers.r10 = MAP_PRIVATE | MAP_FIXED;
  registers.r8 = static_cast<uint64_t>(dump.file);
  registers.r9 = 0;
  registers.rbx = static_cast<uint64_t>(dump.note);
  ENTOMB_TRY(check(Step::warm, ::ptrace(PTRACE_POKETEXT, command, registers.rip, call_and_jump_to_result)));
  ENTOMB_TRY(check(Step::warm, ::ptrace(PTRACE_SETREGS, command, nullptr, &registers)));
  return check(Step::warm, ::ptrace(PTRACE_DETACH, command, nullptr, nullptr));
}
#else
Try<> enter_dump(pid_t, const Handover::Dump&) { return Failure{Step::warm, ENOSYS}; }
#endif

}  // namespace entomb::launcher
