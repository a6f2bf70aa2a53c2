#pragma once

#include "core/base/user_namespace.hpp"

namespace entomb {

// The host ids that stand for a sandbox's ids from 1 to 65535. Its id 0 is the one that every job has.
struct IdRange {
  static constexpr uint32_t size = 65535;

  // It is looked for once, and the error says how to get one. An ordinary user's is from /etc/subuid and /etc/subgid.
  // Root's is the first that no account has.
  static const Result<IdRange>& of_this_user();

  uid_t first_uid = 0;
  gid_t first_gid = 0;
  Fd user_namespace;  // Only for an ordinary user. It holds the range and that user's own ids, each as itself.
};

// Does `work` with the right to read and remove whatever this user's jobs have written, of any owner and mode.
Result<> as_owner_of_all(const Work& work);
// The same, but only if `work` is first denied without that right, since taking it costs a process.
Result<> as_owner_if_denied(const Work& work);

// Whether this process's user namespace has these ids. `map` is "uid_map" or "gid_map".
bool has_ids(const char* map, uint64_t first, uint64_t count);

}  // namespace entomb
