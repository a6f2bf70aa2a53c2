#pragma once

#include <linux/prctl.h>
#include <sys/user.h>

#include <array>

#include "sandbox/wire/warm.hpp"

// What sandbox/warm/freezer/dump.py writes into the head of a dump, after the code that thaws it.
namespace entomb::thaw {

constexpr size_t plan_offset = size_t{16} << 10;

// While the plan's calls are made. So the first file that they open gets 5.
constexpr int dump_fd = 3;
constexpr int note_fd = 4;

template <class Item>
struct List {
  [[nodiscard]] const Item* begin() const { return items; }
  [[nodiscard]] const Item* end() const { return items + count; }

  const Item* items;
  size_t count;
};

struct Range {
  uintptr_t start;
  uintptr_t end;
};

// A file as the template saw it.
struct Stamp {
  static constexpr int64_t absent = -2;  // As its size.

  const char* path;
  int64_t size;
  int64_t modified_ns;
  int64_t changed_ns;
};

struct Call {
  long number;
  std::array<long, 6> arguments;
};

struct Plan {
  user_fpregs_struct float_registers;
  user_regs_struct registers;  // Of a child that is about to return from fork.
  prctl_mm_map layout;
  uint64_t blocked_signals;
  int* thread_id;       // Where libc keeps it, if the kernel is to write it there.
  const char* program;  // The path that was executed.
  uintptr_t vdso;
  List<Range> kernel_pages;  // The vDSO and its data. libc holds their addresses, so they must move back there.
  List<Stamp> files;
  List<Stamp> missing;     // Where the template looked in vain, and a job could have a file of its own.
  List<Call> calls;        // They restore the memory and the signal actions.
  List<Range> busy_pages;  // Those that nearly every job changes.
};

}  // namespace entomb::thaw
