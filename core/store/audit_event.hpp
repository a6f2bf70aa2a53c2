#pragma once

#include <optional>
#include <string>

#include "core/store/database.hpp"

namespace entomb {

// Who is at the other end of a connection, by the kernel's word.
struct Caller {
  int64_t uid = 0;
  int64_t pid = 0;
  std::string name;  // The principal that the policy gives the uid.
};

struct AuditEvent {
  std::string event;
  Caller caller;
  std::string principal;
  std::string job;
  std::string request_digest;
  std::string detail;
  int64_t time_ns = wall_time_ns();
  int64_t sequence = 0;
  // It counts against its principal's share of the trail. A refused call does not, since anyone can name any principal.
  bool charged = true;
  uint64_t calls = 1;   // How many it stands for. This is not stored; `detail` says it.
  std::string verdict;  // Of an `ended` event. This is not stored either.
};

struct AuditFilter {
  std::optional<std::string> principal;
  std::string job;
  int64_t since_ns = 0;
  int64_t until_ns = INT64_MAX;
  int64_t after = 0;  // A sequence number, for paging.
};

}  // namespace entomb
