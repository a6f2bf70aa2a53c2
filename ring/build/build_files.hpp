#pragma once

#include "core/dockerfile/syntax.hpp"
#include "core/job/build_request.hpp"
#include "core/job/host_access.hpp"

namespace entomb {

// What a build reads of the host before its first step.
struct BuildFiles {
  // Blocks. No link leads from the context to a file outside it. If the state folder lies in the context, it is
  // ignored.
  static Result<BuildFiles> read(const BuildRequest& request, const HostAccess& access, const std::string& state);

  dockerfile::Dockerfile dockerfile;
  std::vector<std::string> ignore;
};

}  // namespace entomb
