#include <gtest/gtest.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <map>

#include "core/text/text.hpp"
#include "filters.hpp"
#include "sandbox/seccomp/calls.hpp"

namespace entomb {
namespace {

// What the kernel would answer.
uint32_t answer_of(const sock_filter* filter, const seccomp_data& call) {
  uint32_t value = 0;
  for (const sock_filter* step = filter;; ++step) {
    switch (step->code) {
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&value, reinterpret_cast<const char*>(&call) + step->k, sizeof value);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        value &= step->k;
        break;
      case BPF_JMP | BPF_JEQ | BPF_K:
        step += value == step->k ? step->jt : step->jf;
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        step += value >= step->k ? step->jt : step->jf;
        break;
      case BPF_JMP | BPF_JGT | BPF_K:
        step += value > step->k ? step->jt : step->jf;
        break;
      case BPF_JMP | BPF_JA:
        step += step->k;
        break;
      default:
        EXPECT_EQ(step->code, BPF_RET | BPF_K);
        return step->k;
    }
  }
}

uint32_t allowlist_answer(uint32_t architecture, int number) {
  return answer_of(filters::allowlist, {.nr = number, .arch = architecture});
}

TEST(Allowlist, AnswersEveryNumberAsItsListsSay) {
  std::map<int, uint32_t> listed;
  const auto list = [&](const char* names, uint32_t answer) {
    for (const std::string& name : split(names, ' ')) listed[seccomp_syscall_resolve_name(name.c_str())] = answer;
  };
  for (const char* group : calls::open_to_jobs) list(group, SCMP_ACT_ALLOW);
  list(calls::for_building_sandboxes, SCMP_ACT_ALLOW);
  list("clone3", SCMP_ACT_ALLOW);
  list(calls::privileged, SCMP_ACT_ERRNO(EPERM));
  list(calls::for_root, SCMP_ACT_ERRNO(EPERM));
  list(calls::flushing_all, SCMP_ACT_ERRNO(0));
  for (const calls::TakingIds& group : calls::taking_ids) list(group.names, SCMP_ACT_ERRNO(EPERM));
  list("socket socketpair", SCMP_ACT_ERRNO(EAFNOSUPPORT));
  list("sendfile splice", SCMP_ACT_ERRNO(EINVAL));

  constexpr uint32_t closed = SCMP_ACT_ERRNO(ENOSYS);
  constexpr int x32 = 0x40000000;
  for (int number = 0; number < 2048; ++number) {
    EXPECT_EQ(allowlist_answer(seccomp_arch_native(), number), listed.contains(number) ? listed[number] : closed)
        << number;
    EXPECT_EQ(allowlist_answer(seccomp_arch_native(), x32 | number), closed) << number;
    EXPECT_EQ(allowlist_answer(seccomp_arch_native(), -1 - number), closed) << number;
    EXPECT_EQ(allowlist_answer(SCMP_ARCH_X86, number), closed) << number;
    EXPECT_EQ(allowlist_answer(SCMP_ARCH_ARM, number), closed) << number;
  }
}

TEST(Allowlist, ThatOfRealUsersOpensOnlyIdsAndChroot) {
  std::set<int> opened{seccomp_syscall_resolve_name(calls::for_root)};
  for (const calls::TakingIds& group : calls::taking_ids) {
    for (const std::string& name : split(group.names, ' ')) opened.insert(seccomp_syscall_resolve_name(name.c_str()));
  }
  const uint32_t native = seccomp_arch_native();
  for (int number = 0; number < 2048; ++number) {
    EXPECT_EQ(answer_of(filters::allowlist_for_users, {.nr = number, .arch = native}),
              opened.contains(number) ? SCMP_ACT_ALLOW : allowlist_answer(native, number))
        << number;
  }
}

TEST(Allowlist, JobsFilterClosesTheSocketsThatInitNeeds) {
  const auto call = [](uint64_t family, uint64_t type, uint64_t protocol) {
    return seccomp_data{
        .nr = seccomp_syscall_resolve_name("socket"), .arch = seccomp_arch_native(), .args = {family, type, protocol}};
  };
  constexpr uint64_t ignored_half = uint64_t{1} << 32;
  EXPECT_EQ(answer_of(filters::allowlist_for_users, call(AF_INET, SOCK_PACKET | SOCK_NONBLOCK, 0)),
            SCMP_ACT_ERRNO(EPERM));
  for (const sock_filter* filter : {&filters::job[0], &filters::pinned_job[0]}) {
    EXPECT_EQ(answer_of(filter, call(AF_INET, SOCK_RAW | SOCK_CLOEXEC, 1)), SCMP_ACT_ERRNO(EPERM));
    EXPECT_EQ(answer_of(filter, call(AF_INET6 | ignored_half, SOCK_RAW | ignored_half, 255)), SCMP_ACT_ERRNO(EPERM));
    EXPECT_EQ(answer_of(filter, call(AF_NETLINK, SOCK_DGRAM, NETLINK_NETFILTER | ignored_half)),
              SCMP_ACT_ERRNO(EAFNOSUPPORT));
  }
}

TEST(Allowlist, FilterForExplainLetsNothingMoreThrough) {
  constexpr uint64_t values[] = {
      0, 1, 1000, TIOCSTI, CLONE_NEWUSER, CLONE_NEWNET | 17, SECCOMP_FILTER_FLAG_NEW_LISTENER, ~0ULL};
  size_t allowed = 0;
  for (int number = -1; number < 1024; ++number) {
    for (const uint64_t value : values) {
      const seccomp_data call{
          .nr = number, .arch = seccomp_arch_native(), .args = {value, value, value, value, value, value}};
      if (answer_of(filters::explained_job, call) != SCMP_ACT_ALLOW) continue;
      ++allowed;
      EXPECT_EQ(answer_of(filters::allowlist, call), SCMP_ACT_ALLOW) << number;
      EXPECT_EQ(answer_of(filters::pinned_job, call), SCMP_ACT_ALLOW) << number;
    }
    EXPECT_EQ(answer_of(filters::explained_job, {.nr = number, .arch = SCMP_ARCH_X86}), SCMP_ACT_ERRNO(ENOSYS));
  }
  EXPECT_GT(allowed, 1000U);
}

}  // namespace
}  // namespace entomb
