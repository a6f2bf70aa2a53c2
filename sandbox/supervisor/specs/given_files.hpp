#pragma once

#include "core/job/file_piece.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// What Entomb itself puts into a sandbox's writable caches: inputs, puts, files of the checkout, and the places of
// mounts. A cache is to hold only what jobs wrote, so none of these is stored with it. The runners note the files as
// they write them, in a log that this holds.
class GivenFiles {
 public:
  static Result<GivenFiles> watch(const Request& request, const SandboxSpec& spec);

  // For the runner of the main command, and that of each put. See wire/given.hpp.
  [[nodiscard]] int log() const { return log_.get(); }

  // These fail for a place in a verb's cache. `path` is absolute and normalised. It can be judged as it is written,
  // since neither an input nor a put in a verb's sandbox follows a link.
  [[nodiscard]] Result<> check_input(std::string path) const;
  [[nodiscard]] Result<> check_put(const std::vector<FilePiece>& pieces) const;

  // Once the sandbox has ended, for the cache that is this mount. Every entry ends in NUL, and is one of these:
  //   fPATH, dPATH, lPATH               a file, folder or link that is not to be stored
  //   tINODE:BIRTH/SIZE/STATE/PATH      such a file or link, as it was given
  //   mPATH                             such a file, on which something was mounted
  [[nodiscard]] Result<std::string> list_for(size_t mount) const;

 private:
  struct Watched {
    size_t mount;
    std::string name;
    std::string prefix;        // Its path, and a slash.
    std::string mount_points;  // As list_for() gives them.
  };

  Fd log_;
  std::string home_;  // See JobUser.
  std::vector<Watched> caches_;
  bool are_verbs_ = false;  // Then the caller may not write to them.
};

}  // namespace entomb
