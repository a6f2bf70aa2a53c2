#pragma once

#include "sandbox/wire/launcher.hpp"

// The log in which runners note what they have put into a sandbox's writable caches. It is a memfd that they append to.
//
// The main command's runner begins it with CacheDevices. Each entry after that lies between two NULs, so that one which
// a kill has torn spoils no other. It has the number of the cache's mount, a space, and one of these:
//   dPATH                                   a folder
//   fINODE:BIRTH/SIZE/LINKS:MODIFIED/PATH   a file
//   lINODE:BIRTH/SIZE/LINKS:MODIFIED/PATH   a link
// PATH is where it really is, from the top of the cache. A time is SECONDS.NANOSECONDS, each an unsigned number. SIZE
// is
// "-" for a file that is about to be written.
namespace entomb::wire {

// For each mount, the device of its overlay if it is a writable cache, and otherwise 0.
using CacheDevices = std::array<uint64_t, max_mounts>;

// Runners add nothing to a log that has passed this size, so such a log is incomplete.
constexpr size_t longest_given_log = size_t{32} << 20;

}  // namespace entomb::wire
