#pragma once

#include "core/dockerfile/build_plan.hpp"
#include "ring/build/build_host.hpp"

namespace entomb {

// Puts each thing that a build does as a request, so that it takes the grants which a job would. Any thread may use it.
struct BuildGrants {
  // Of the build as a whole: its context, its tag, its rules and its limits. Its helpers work for this one.
  [[nodiscard]] Result<Approval> for_build() const;
  // `image` is as a request names it.
  [[nodiscard]] Result<Approval> for_image(const std::string& image) const;
  [[nodiscard]] Result<Approval> for_run(const dockerfile::Run& run) const;
  [[nodiscard]] Result<Approval> for_download(const dockerfile::Copy& copy) const;

  Approver approve;
  std::shared_ptr<const BuildRequest> build;
  GivenRequest::Marks given;  // Of its `steps`.
};

}  // namespace entomb
