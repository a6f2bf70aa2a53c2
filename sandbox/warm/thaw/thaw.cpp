// Turns a process that has just executed Python into a copy of the frozen fork, or else executes Python again, cold.
// This is the first code of the job, and has only the job's rights. It has no libc, since it unmaps everything.

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>

#include "sandbox/warm/thaw/plan.hpp"

namespace entomb::thaw {
namespace {

using wire::ColdStart;

// After the dump's head come a place for the kernel's pages on their way, this code's stack, and the arguments.
constexpr uintptr_t parking = wire::dump_address + wire::dump_head_size;
constexpr uintptr_t own_stack = parking + (size_t{1} << 20);
constexpr uintptr_t own_stack_top = own_stack + (size_t{16} << 10);
constexpr uintptr_t end_of_memory = 0x7fff'ffff'f000;
constexpr uintptr_t page_size = 4096;
constexpr long arch_set_fs = 0x1002;
constexpr long populate_write = 23;  // MADV_POPULATE_WRITE.

template <class T>
T* at(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

const Plan& plan() { return *at<const Plan>(wire::dump_address + plan_offset); }

long make(const Call& call) {
  long result = call.number;
  register const long r10 asm("r10") = call.arguments[3];
  register const long r8 asm("r8") = call.arguments[4];
  register const long r9 asm("r9") = call.arguments[5];
  asm volatile("syscall"
               : "+a"(result)
               : "D"(call.arguments[0]), "S"(call.arguments[1]), "d"(call.arguments[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return result;
}

template <class... Words>
long call(long number, Words... words) {
  return make({number, {(long)words...}});
}

// What the kernel gives a new program: the counted arguments, the variables, its own entries, and their strings.
struct Start {
  explicit Start(uintptr_t* stack) : words(stack), arguments(reinterpret_cast<char**>(stack + 1)) {
    variables = arguments + stack[0] + 1;
    char** end = variables;
    while (*end != nullptr) ++end;
    entries = reinterpret_cast<Elf64_auxv_t*>(end + 1);
  }

  [[nodiscard]] uintptr_t& entry(uint64_t type) const {
    Elf64_auxv_t* found = entries;
    while (found->a_type != type && found->a_type != AT_NULL) ++found;
    return found->a_un.a_val;
  }
  // The last of the strings.
  [[nodiscard]] const char* program() const { return at<const char>(entry(AT_EXECFN)); }

  uintptr_t* words;
  char** arguments;
  char** variables;
  Elf64_auxv_t* entries;
};

[[noreturn]] void start_cold(const Start& start, ColdStart reason) {
  const auto note = static_cast<uint64_t>(reason);
  call(SYS_write, note_fd, &note, sizeof note);
  call(SYS_execve, start.program(), start.arguments, start.variables);
  call(SYS_exit_group, 127);
  __builtin_unreachable();
}

bool are_equal(const char* one, const char* other) {
  while (*one != '\0' && *one == *other) ++one, ++other;
  return *one == *other;
}

bool is_unchanged(const Stamp& stamp) {
  const auto to_ns = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  struct stat now{};
  if (call(SYS_stat, stamp.path, &now) < 0) return stamp.size == Stamp::absent;
  return now.st_size == stamp.size && to_ns(now.st_mtim) == stamp.modified_ns && to_ns(now.st_ctim) == stamp.changed_ns;
}

// `from` and `to` are addresses of the vDSO. The other pages keep their distances from it.
bool move_kernel_pages(uintptr_t from, uintptr_t to) {
  for (const Range& range : plan().kernel_pages) {
    const uintptr_t distance = range.start - plan().vdso;
    const uintptr_t size = range.end - range.start;
    if (call(SYS_mremap, from + distance, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to + distance) < 0) return false;
  }
  return true;
}

// Tells the kernel where the heap ends, and where /proc finds the arguments and the variables.
bool describe_memory(const Start& start) {
  prctl_mm_map layout = plan().layout;
  layout.arg_start = reinterpret_cast<uintptr_t>(start.arguments[0]);
  layout.env_end = start.entry(AT_EXECFN);
  layout.arg_end = start.variables[0] != nullptr ? reinterpret_cast<uintptr_t>(start.variables[0]) : layout.env_end;
  layout.env_start = layout.arg_end;
  return call(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout) == 0;
}

bool replace_memory(const Start& start, uintptr_t own_end) {
  constexpr uintptr_t parked_vdso = (parking + own_stack) / 2;
  if (!move_kernel_pages(start.entry(AT_SYSINFO_EHDR), parked_vdso)) return false;
  if (call(SYS_munmap, 0, wire::dump_address) < 0 || call(SYS_munmap, own_end, end_of_memory - own_end) < 0)
    return false;
  if (!move_kernel_pages(parked_vdso, plan().vdso)) return false;
  for (const Call& step : plan().calls) {
    if (make(step) < 0) return false;
  }
  return describe_memory(start);
}

// A system call destroys rcx and r11, so those are free. It also keeps no flags.
[[noreturn]] void return_from_fork() {
  if (int* const place = plan().thread_id) *place = static_cast<int>(call(SYS_set_tid_address, place));
  call(SYS_arch_prctl, arch_set_fs, plan().registers.fs_base);
  call(SYS_rt_sigprocmask, SIG_SETMASK, &plan().blocked_signals, nullptr, sizeof plan().blocked_signals);
  // The offsets are those of user_regs_struct.
  asm volatile(R"(
    fxrstor64 (%%rax)
    mov 0(%%rcx), %%r15
    mov 8(%%rcx), %%r14
    mov 16(%%rcx), %%r13
    mov 24(%%rcx), %%r12
    mov 32(%%rcx), %%rbp
    mov 40(%%rcx), %%rbx
    mov 56(%%rcx), %%r10
    mov 64(%%rcx), %%r9
    mov 72(%%rcx), %%r8
    mov 96(%%rcx), %%rdx
    mov 104(%%rcx), %%rsi
    mov 112(%%rcx), %%rdi
    mov 152(%%rcx), %%rsp
    xor %%eax, %%eax
    jmp *128(%%rcx))"
               :
               : "a"(&plan().float_registers), "c"(&plan().registers)
               : "memory");
  __builtin_unreachable();
}

[[noreturn]] void thaw_on_own_stack(uintptr_t* words, uintptr_t own_end) {
  const Start start(words);
  const bool is_replaced = replace_memory(start, own_end);
  // This comes after the files are mapped, so that none can be replaced in between.
  for (const Stamp& stamp : plan().files) {
    if (!is_unchanged(stamp)) start_cold(start, ColdStart::files_changed);
  }
  for (const Stamp& stamp : plan().missing) {
    if (!is_unchanged(stamp)) start_cold(start, ColdStart::shadowed);
  }
  const bool is_closed = call(SYS_close, dump_fd) == 0 && call(SYS_close_range, note_fd + 1, ~0U) == 0;
  if (!is_replaced || !is_closed) start_cold(start, ColdStart::failed);
  // This only saves faults, so a failure does not matter.
  for (const Range& range : plan().busy_pages) call(SYS_madvise, range.start, range.end - range.start, populate_write);
  return_from_fork();
}

// The frozen fork's stack may belong where the kernel has put the new one.
[[noreturn]] void leave_stack(const Start& start) {
  const char* const old_start = reinterpret_cast<char*>(start.words);
  const char* old_end = start.program();
  while (*old_end++ != '\0') continue;
  const uintptr_t own_end =
      (own_stack_top + static_cast<size_t>(old_end - old_start)) / page_size * page_size + page_size;
  if (call(SYS_mmap, own_stack, own_end - own_stack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
           -1) < 0)
    start_cold(start, ColdStart::failed);
  char* const copy = at<char>(own_stack_top);
  for (const char* byte = old_start; byte != old_end; ++byte) copy[byte - old_start] = *byte;

  const Start moved(at<uintptr_t>(own_stack_top));
  for (char** list : {moved.arguments, moved.variables}) {
    for (; *list != nullptr; ++list) *list = copy + (*list - old_start);
  }
  moved.entry(AT_EXECFN) += own_stack_top - reinterpret_cast<uintptr_t>(old_start);
  asm volatile("mov %%rdi, %%rsp; call *%%rax" : : "D"(moved.words), "S"(own_end), "a"(thaw_on_own_stack) : "memory");
  __builtin_unreachable();
}

}  // namespace

// Both fds are above note_fd.
extern "C" [[noreturn, gnu::used]] void entomb_thaw(uintptr_t* stack, long dump, long note) {
  const Start start(stack);
  if (call(SYS_dup3, dump, dump_fd, O_CLOEXEC) < 0 || call(SYS_dup3, note, note_fd, O_CLOEXEC) < 0 ||
      call(SYS_close_range, note_fd + 1, ~0U) < 0)
    __builtin_trap();  // No program is to inherit them.
  if (!are_equal(start.program(), plan().program)) start_cold(start, ColdStart::other_program);
  leave_stack(start);
}

}  // namespace entomb::thaw

// The entry, and the one function of libc that a compiler calls unasked.
asm(R"(
  .section .entry, "ax"
  mov %rsp, %rdi
  mov %r8, %rsi
  mov %rbx, %rdx
  call entomb_thaw
  .text
  .globl memset
memset:
  mov %rdi, %r8
  mov %esi, %eax
  mov %rdx, %rcx
  rep stosb
  mov %r8, %rax
  ret)");
