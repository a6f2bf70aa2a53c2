#pragma once

#include "ring/build/build_grants.hpp"

namespace entomb {

// An image that a Dockerfile names.
struct BaseImage {
  // Blocks. The name is a stored image's or a registry's, and never a path of the host.
  static Result<BaseImage> find(const std::string& name, const BuildGrants& grants, TreeStore& store);

  HeldTree tree;  // Null if it has yet to be pulled.
  Approval approval;
};

// Fails unless a build can start from it, or copy from it.
Result<> check_base(const Tree& image, const JobIdentity& identity);

}  // namespace entomb
