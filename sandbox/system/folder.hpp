#pragma once

#include <dirent.h>
#include <sys/syscall.h>

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Calls `visit` with each name in an open folder, apart from "." and "..", until one call fails.
template <class Visit>
Try<> for_each_name(Step step, int folder, const Visit& visit) {
  alignas(dirent) std::array<char, 2048> entries;
  while (const ssize_t size = ::syscall(SYS_getdents64, folder, entries.data(), entries.size())) {
    ENTOMB_TRY(check(step, size));
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent*>(entries.data() + at);
      const char* const name = entry->d_name;
      if (std::string_view(name) != "." && std::string_view(name) != "..") ENTOMB_TRY(visit(name));
      at += entry->d_reclen;
    }
  }
  return success();
}

}  // namespace entomb::launcher
