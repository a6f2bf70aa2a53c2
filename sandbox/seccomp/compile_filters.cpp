// Runs at build time: compiles the seccomp filters, with libseccomp, and writes them out as C++ arrays.
//
// Two filters apply to a job. The allowlist is large, so the launcher loads it once and every job inherits it for
// free; it therefore also admits the few calls that build a sandbox. The runner loads a small one that closes those.
// Users other than `job` have an allowlist of their own.

#include <linux/falloc.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "sandbox/seccomp/calls.hpp"
#include "sandbox/wire/wire.hpp"

namespace {

namespace calls = entomb::calls;

void check(int status, const std::string& what) {
  if (status >= 0) return;
  std::fprintf(stderr, "compile_filters: %s failed with %d\n", what.c_str(), status);
  std::exit(1);
}

// `names` is separated by spaces. A call that this architecture lacks is left out; a misspelt one is an error.
std::vector<int> numbers_of(const char* names) {
  std::vector<int> numbers;
  std::istringstream list(names);
  for (std::string name; list >> name;) {
    const int number = seccomp_syscall_resolve_name(name.c_str());
    if (number == __NR_SCMP_ERROR) check(number, "resolving " + name);
    if (number >= 0) numbers.push_back(number);
  }
  return numbers;
}

class Filter {
 public:
  explicit Filter(uint32_t otherwise) : rules_(seccomp_init(otherwise)) {
    check(seccomp_attr_set(rules_, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "closing foreign ABIs");
    check(seccomp_attr_set(rules_, SCMP_FLTATR_CTL_OPTIMIZE, 2), "asking for a binary search");
  }
  Filter(const Filter&) = delete;
  ~Filter() { seccomp_release(rules_); }

  void add(uint32_t action, const char* names, const std::vector<scmp_arg_cmp>& conditions = {}) {
    const auto count = static_cast<unsigned>(conditions.size());
    for (const int number : numbers_of(names)) {
      check(seccomp_rule_add_array(rules_, action, number, count, conditions.data()), names);
      named_.insert(number);
    }
  }

  void allow_unless_named(const char* names, const std::set<int>& named) {
    for (const int number : numbers_of(names)) {
      if (!named.contains(number)) check(seccomp_rule_add(rules_, SCMP_ACT_ALLOW, number, 0), names);
    }
  }

  // The calls that add() has been given.
  [[nodiscard]] const std::set<int>& named() const { return named_; }

  void write(std::ostream& out, const char* name) const {
    FILE* const program = std::tmpfile();
    check(program != nullptr ? seccomp_export_bpf(rules_, fileno(program)) : -errno, "compiling");
    check(std::fseek(program, 0, SEEK_SET), "reading the program");
    out << "inline constexpr sock_filter " << name << "[] = {\n";
    for (sock_filter step{}; std::fread(&step, sizeof step, 1, program) == 1;) {
      out << "{" << step.code << "," << +step.jt << "," << +step.jf << "," << step.k << "U},\n";
    }
    out << "};\n";
    std::fclose(program);
  }

 private:
  scmp_filter_ctx rules_;
  std::set<int> named_;
};

// The kernel ignores the upper half of an int argument, so the filter must too.
scmp_arg_cmp int_is(unsigned argument, int value) {
  return {argument, SCMP_CMP_MASKED_EQ, 0xffffffff, static_cast<uint32_t>(value)};
}
scmp_arg_cmp has_flag(unsigned argument, int flag) {
  return {argument, SCMP_CMP_MASKED_EQ, static_cast<uint32_t>(flag), static_cast<uint32_t>(flag)};
}
// libseccomp tests equalities before ranges, so a rule with this takes what the others leave. It is only used to
// refuse, so another order could open nothing.
scmp_arg_cmp is_anything(unsigned argument) { return {argument, SCMP_CMP_GE, 0, 0}; }
scmp_arg_cmp is_null(unsigned argument) { return {argument, SCMP_CMP_EQ, 0, 0}; }
scmp_arg_cmp not_null(unsigned argument) { return {argument, SCMP_CMP_NE, 0, 0}; }

scmp_arg_cmp socket_type_is(int type) { return {1, SCMP_CMP_MASKED_EQ, 0xf, static_cast<uint32_t>(type)}; }

// The kernel answers EINVAL for an id that the job's namespace lacks, where an ordinary user gets EPERM.
void add_rules_for_ids(Filter& filter, const calls::TakingIds& call) {
  constexpr int unchanged = -1;
  for (unsigned choice = 0; choice < 1U << call.count; ++choice) {
    std::vector<scmp_arg_cmp> conditions;
    conditions.reserve(call.count);
    for (unsigned i = 0; i < call.count; ++i)
      conditions.push_back(int_is(call.first + i, (choice >> i & 1) != 0 ? int{entomb::wire::job_id} : unchanged));
    filter.add(SCMP_ACT_ALLOW, call.names, conditions);
  }
  filter.add(SCMP_ACT_ERRNO(EPERM), call.names, {is_anything(call.first)});
}

// The others fail as on a kernel that was built without them.
void add_rules_for_sockets(Filter& filter, bool has_users) {
  filter.add(SCMP_ACT_ALLOW, "socket socketpair", {int_is(0, AF_UNIX)});
  for (const int family : {AF_INET, AF_INET6}) {
    if (!has_users) {
      filter.add(SCMP_ACT_ALLOW, "socket socketpair", {int_is(0, family)});
      continue;
    }
    // Root has CAP_NET_RAW, but is to have no use of it.
    for (const int type : {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_RAW, SOCK_PACKET}) {
      const uint32_t action = type == SOCK_PACKET ? SCMP_ACT_ERRNO(EPERM) : SCMP_ACT_ALLOW;
      filter.add(action, "socket socketpair", {int_is(0, family), socket_type_is(type)});
    }
  }
  for (const int protocol : {NETLINK_ROUTE, NETLINK_NETFILTER})
    filter.add(SCMP_ACT_ALLOW, "socket", {int_is(0, AF_NETLINK), int_is(2, protocol)});
  filter.add(SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket socketpair", {is_anything(0)});
}

void write_allowlist(std::ostream& out, bool has_users) {
  Filter filter(SCMP_ACT_ERRNO(ENOSYS));
  for (const char* group : calls::open_to_jobs) filter.add(SCMP_ACT_ALLOW, group);
  filter.add(SCMP_ACT_ALLOW, calls::for_building_sandboxes);
  filter.add(SCMP_ACT_ALLOW, "clone3");
  filter.add(SCMP_ACT_ERRNO(EPERM), calls::privileged);
  filter.add(SCMP_ACT_ERRNO(0), calls::flushing_all);
  filter.add(has_users ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), calls::for_root);
  for (const calls::TakingIds& call : calls::taking_ids)
    has_users ? filter.add(SCMP_ACT_ALLOW, call.names) : add_rules_for_ids(filter, call);
  add_rules_for_sockets(filter, has_users);
  // A splice between a pipe and an idle socket sleeps with the pipe locked, and then even a non-blocking read of that
  // pipe waits: a job could stall the supervisor. An offset proves that the other end is a file. On EINVAL programs
  // fall back to read and write.
  filter.add(SCMP_ACT_ALLOW, "sendfile", {not_null(2)});
  filter.add(SCMP_ACT_ERRNO(EINVAL), "sendfile", {is_null(2)});
  filter.add(SCMP_ACT_ALLOW, "splice", {not_null(1)});
  filter.add(SCMP_ACT_ALLOW, "splice", {is_null(1), not_null(3)});
  filter.add(SCMP_ACT_ERRNO(EINVAL), "splice", {is_null(1), is_null(3)});
  filter.write(out, has_users ? "allowlist_for_users" : "allowlist");
}

constexpr int new_namespaces =
    CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

// Returns the calls that must be closed, wholly or in part, with `explain` too.
std::set<int> write_job_filter(std::ostream& out, bool pinned) {
  constexpr uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
  Filter filter(SCMP_ACT_ALLOW);
  filter.add(refuse, calls::for_building_sandboxes);
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "clone3");  // Its flags are out of a filter's sight; libc falls back to clone.
  for (int rest = new_namespaces; rest != 0; rest &= rest - 1) filter.add(refuse, "clone", {has_flag(0, rest & -rest)});
  filter.add(refuse, "prlimit64", {int_is(0, 1)});  // A CPU limit on init would get it killed.
  filter.add(refuse, "ioctl", {int_is(1, TIOCSTI)});
  filter.add(refuse, "ioctl", {int_is(1, TIOCLINUX)});
  // While a line discipline is being changed, the supervisor could not close its side of that terminal.
  filter.add(refuse, "ioctl", {int_is(1, TIOCSETD)});
  // Init needs these sockets to intercept a sandbox's connections.
  for (const int family : {AF_INET, AF_INET6})
    filter.add(refuse, "socket socketpair", {int_is(0, family), socket_type_is(SOCK_RAW)});
  filter.add(SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", {int_is(0, AF_NETLINK), int_is(2, NETLINK_NETFILTER)});
  if (pinned) filter.add(refuse, "sched_setaffinity");
  std::set<int> closed = filter.named();
  // Any process may read another's CPU clocks, and a resident init's have counted earlier jobs. An init that explains
  // is never resident. The id of such a clock is the complement of the pid, with three bits below for its kind.
  constexpr uint32_t clocks_of_init = ~1U << 3;
  filter.add(SCMP_ACT_ERRNO(EINVAL), "clock_gettime clock_nanosleep timer_create",
             {{0, SCMP_CMP_MASKED_EQ, ~0U << 3, clocks_of_init}});
  filter.write(out, pinned ? "pinned_job" : "job");
  return closed;
}

// An errno outranks a notification, so a job with `explain` has this filter in place of the other two. It lets through
// only what those allow whatever the arguments are, and asks init about the rest. Init answers as they would have.
void write_explained_filter(std::ostream& out, std::set<int> asked) {
  Filter filter(SCMP_ACT_NOTIFY);
  for (const char* names : {calls::witnessed, "seccomp"}) {
    for (const int number : numbers_of(names)) asked.insert(number);
  }
  for (const char* group : calls::open_to_jobs) filter.allow_unless_named(group, asked);
  // A signal can interrupt a call that waits for init, and shells do not expect that of fork.
  filter.add(SCMP_ACT_ALLOW, "clone", {{0, SCMP_CMP_MASKED_EQ, new_namespaces, 0}});
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "clone3");
  filter.write(out, "explained_job");
}

// It lets no call reach the kernel that the others stop.
void write_pretending_filter(std::ostream& out) {
  Filter filter(SCMP_ACT_ALLOW);
  filter.add(SCMP_ACT_ERRNO(0), calls::pretended);
  for (const scmp_datum_t device : {scmp_datum_t{S_IFCHR}, scmp_datum_t{S_IFBLK}}) {
    filter.add(SCMP_ACT_ERRNO(0), "mknod", {{1, SCMP_CMP_MASKED_EQ, S_IFMT, device}});
    filter.add(SCMP_ACT_ERRNO(0), "mknodat", {{2, SCMP_CMP_MASKED_EQ, S_IFMT, device}});
  }
  filter.write(out, "pretending");
}

// The disk is only watched, so a job must not take space faster than it can write. It gets the answers of a file system
// that cannot reserve any, such as NFS.
void write_disk_filter(std::ostream& out) {
  constexpr scmp_datum_t reserving_ioctls = 'X' << 8;  // FS_IOC_RESVSP and its like.
  Filter filter(SCMP_ACT_ALLOW);
  filter.add(SCMP_ACT_ERRNO(EOPNOTSUPP), "fallocate", {{1, SCMP_CMP_MASKED_EQ, FALLOC_FL_PUNCH_HOLE, 0}});
  filter.add(SCMP_ACT_ERRNO(ENOTTY), "ioctl", {{1, SCMP_CMP_MASKED_EQ, 0xff00, reserving_ioctls}});
  filter.write(out, "on_watched_disk");
}

void write_call_names(std::ostream& out) {
  out << "inline constexpr const char* call_names[] = {\n";
  for (int number = 0; number < 512; ++number) {
    char* const name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    out << '"' << (name != nullptr ? name : "number " + std::to_string(number)) << "\",\n";
    std::free(name);
  }
  out << "};\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  check(seccomp_api_set(6), "assuming notifications");  // The host that builds need not have them.
  std::ofstream out(argv[1]);
  out << "#pragma once\n#include <linux/filter.h>\nnamespace entomb::filters {\n";
  write_allowlist(out, false);
  write_allowlist(out, true);
  write_job_filter(out, false);
  write_explained_filter(out, write_job_filter(out, true));
  write_pretending_filter(out);
  write_disk_filter(out);
  write_call_names(out);
  out << "}\n" << std::flush;
  return out ? 0 : 1;
}
