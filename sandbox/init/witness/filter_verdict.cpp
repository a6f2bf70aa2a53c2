#include "sandbox/init/witness/filter_verdict.hpp"

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filters.hpp>
#include <span>

namespace entomb::launcher {
namespace {

constexpr uint32_t closed = SECCOMP_RET_ERRNO | ENOSYS;

// Knows the instructions that libseccomp writes. Any other closes the call.
uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& call) {
  uint32_t value = 0;
  for (size_t next = 0; next < program.size();) {
    const auto [code, if_true, if_false, operand] = program[next++];
    switch (code) {
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&value, reinterpret_cast<const char*>(&call) + operand, sizeof value);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        value &= operand;
        break;
      case BPF_JMP | BPF_JA:
        next += operand;
        break;
      case BPF_JMP | BPF_JEQ | BPF_K:
        next += value == operand ? if_true : if_false;
        break;
      case BPF_JMP | BPF_JGT | BPF_K:
        next += value > operand ? if_true : if_false;
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        next += value >= operand ? if_true : if_false;
        break;
      case BPF_RET | BPF_K:
        return operand;
      default:
        return closed;
    }
  }
  return closed;
}

}  // namespace

std::optional<int> refusal_of(const seccomp_data& call, UsualFilters usual) {
  uint32_t verdict = usual.is_pinned ? run_filter(filters::pinned_job, call) : run_filter(filters::job, call);
  if (verdict == SECCOMP_RET_ALLOW)
    verdict = usual.has_users ? run_filter(filters::allowlist_for_users, call) : run_filter(filters::allowlist, call);
  if (verdict == SECCOMP_RET_ALLOW) return std::nullopt;
  return (verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO ? static_cast<int>(verdict & SECCOMP_RET_DATA)
                                                                  : ENOSYS;
}

}  // namespace entomb::launcher
