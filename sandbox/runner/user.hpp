#pragma once

#include <linux/capability.h>

#include "sandbox/system/system.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb::launcher {

// What root can do in a sandbox that is a machine. They are Docker's capabilities, less CAP_MKNOD. Raw sockets are
// closed by seccomp, but CAP_NET_RAW is listed, since the kernel refuses to execute a ping whose file asks for more.
constexpr uint64_t machine_capabilities = [] {
  uint64_t set = 0;
  for (const int capability :
       {CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_KILL, CAP_SETGID, CAP_SETUID, CAP_SETPCAP,
        CAP_NET_BIND_SERVICE, CAP_NET_RAW, CAP_SYS_CHROOT, CAP_AUDIT_WRITE, CAP_SETFCAP})
    set |= uint64_t{1} << capability;
  return set;
}();

// Makes the runner the user that its command names, as the sandbox's own /etc/passwd and /etc/group have it just now.
// It keeps its capabilities. `variables` has room for two more, and gets HOME and USER if the spec asks for them.
// Returns the uid.
Try<uid_t> become_user(const char* user, const wire::Users& users, const wire::CommandSpec& spec, char** variables);

}  // namespace entomb::launcher
