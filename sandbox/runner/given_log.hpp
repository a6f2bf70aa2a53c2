#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/given.hpp"

namespace entomb::launcher {

// Notes the inputs and puts that land in a writable cache, so that they are not stored with it. It goes by the folder
// that the runner has open, so it makes no difference through which links or renamed folders a path has led there.
class GivenLog {
 public:
  // Without a file it notes nothing.
  explicit GivenLog(Fd file) : file_(std::move(file)) {}
  // One of these comes first: for the main command, while the caches are still where they were mounted, or for a put.
  Try<> begin(const wire::BuildOrder& order);
  Try<> resume();

  // Each takes a name in an open folder or in AT_FDCWD. They make that folder the current one.
  Try<> note_folder(int folder, const char* name) const;
  Try<> note_link(int folder, const char* name) const;
  // A put can be killed at any point, so it notes a file before it writes to it too.
  Try<> note_unwritten_file(int folder, const char* name, const Fd& file) const;
  Try<> note_file(int folder, const char* name, const Fd& file) const;

 private:
  // `describe` gives the start of the entry. It is called only if the folder is in a cache.
  template <class Describe>
  Try<> note(int folder, const char* name, const Describe& describe) const;

  Fd file_;
  wire::CacheDevices devices_;
};

}  // namespace entomb::launcher
