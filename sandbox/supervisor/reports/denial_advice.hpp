#pragma once

#include "core/job/host_access.hpp"
#include "core/job/job_result.hpp"
#include "sandbox/wire/init.hpp"

// What to tell the user about one denial. "Routine" ones are those that programs try as a habit, and do well without.
namespace entomb {

struct CallAdvice {
  std::string name;
  std::string fix;
  bool is_routine = false;
};

CallAdvice advise_on_call(uint32_t number);

struct PathAdvice {
  std::string path;
  std::string fix;
  bool is_routine = false;
  bool is_confirmed = true;  // False if the caller may not know whether the host has it.
};

// Blocks. Nothing if the host lacks the path too. `is_named` says that the job printed its last name.
std::optional<PathAdvice> advise_on_path(wire::Clue::Kind kind, const std::string& path, bool is_named,
                                         const HostAccess& access);

// The advice above is for the host's /usr.
void adapt_to_image(Denial& denial);

// A job's text as part of a flag that the user may paste into a shell: quoted if need be, or else a placeholder.
std::string shell_word(const std::string& text);

}  // namespace entomb
