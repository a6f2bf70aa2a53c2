#pragma once

#include <cstddef>
#include <cstdint>

// How a command starts from a template's dump. sandbox/warm/freezer/dump.py and sandbox/warm/hook/entomb_job.py
// repeat these numbers.
namespace entomb::wire {

// Init has the command map the head of the dump here, far from all that the kernel places, and jump to its first byte.
// The dump's fd is then in r8, and in rbx an eventfd that takes a ColdStart.
constexpr uintptr_t dump_address = 0x1000'0000'0000;
constexpr size_t dump_head_size = size_t{4} << 20;

// Why a command that was given a dump started cold after all.
enum class ColdStart : uint8_t { none, untraceable, other_program, files_changed, failed, changes_imports, shadowed };

}  // namespace entomb::wire
