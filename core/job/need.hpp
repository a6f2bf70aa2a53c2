#pragma once

#include <string>

#include "core/job/host_access.hpp"

namespace entomb {

// What a policy can let a principal do. core/policy/principal.cpp judges and words each one, or does not compile.
enum class Grant {
  // These have no value.
  argv,
  open,
  root,
  partner,
  // The value is a name.
  acts_for,
  verb,
  waiver,
  module,
  save,
  group,
  volume,
  cache,
  shared_cache,  // OWNER/NAME.
  image,         // A stored name, a digest or a docker:// reference, as a request gives it.
  stored_image,  // One of the names of an image that a request has named by its digest.
  network,       // A rule.
  repo_url,
  // The value is a path of the host. See is_for_path().
  input_path,
  credential_path,
  mount_path,
  preload_path,
  scratch_path,
  repo_path,
  image_path,
};

// A path may lead anywhere, so it can be judged only once it has been opened.
constexpr bool is_for_path(Grant grant) { return grant >= Grant::input_path; }

constexpr Grant grant_for(HostAccess::Use use) {
  switch (use) {
    case HostAccess::Use::input:
      return Grant::input_path;
    case HostAccess::Use::credential:
      return Grant::credential_path;
    case HostAccess::Use::mount:
      return Grant::mount_path;
    case HostAccess::Use::preload:
      return Grant::preload_path;
    case HostAccess::Use::scratch:
      return Grant::scratch_path;
    case HostAccess::Use::repo:
      return Grant::repo_path;
    case HostAccess::Use::image:
      return Grant::image_path;
    case HostAccess::Use::stored_image:
      break;
  }
  return Grant::stored_image;
}

// One grant that a call needs, such as that of the cache "pip".
struct Need {
  Grant grant;
  std::string value;
  std::string_view field;  // The path of the row that needs it. Empty if no field of a request does.
};

}  // namespace entomb
