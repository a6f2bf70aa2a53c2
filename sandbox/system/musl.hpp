#pragma once

// Comes before every source of the launcher. It gives musl what the C++ headers and the launcher expect of glibc.

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __GLIBC_PREREQ(major, minor) 0
#define __locale_t locale_t
// Outcome includes <memory> only for std::addressof. With it come streams and threads, which do need glibc.
#define _GLIBCXX_MEMORY 1
// NOLINTEND(bugprone-reserved-identifier)

// The launcher has no signal handler, so no call is interrupted.
#define TEMP_FAILURE_RETRY(call) (call)
#define AT_RECURSIVE 0x8000
