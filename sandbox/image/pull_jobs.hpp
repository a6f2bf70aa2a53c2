#pragma once

#include "sandbox/image/layer_jobs.hpp"

// The two helpers of a pull. The first reads the image's configuration, and the second unpacks the layers that the
// store lacks. So neither sees any layer but those of its own image.
namespace entomb {

// What a pull is given, beside the request.
struct FetchAccess {
  // Blocks. With `uses_logins`, a request that names no credential gets this user's own.
  static Result<FetchAccess> find(const Request& parent, const HostAccess& access, bool uses_logins);

  Network network;
  Credential credential;
};

// How an image's archives become layers.
struct PullPlan {
  // Blocks. It counts on a stored layer only if the request may run an image that has it. A registry could otherwise
  // name the layers of a verb's private image as its own.
  static Result<PullPlan> make(const Request& parent, const HostAccess& access, const JobIdentity& identity,
                               ImageConfig config, TreeStore& store);

  ImageConfig config;
  std::vector<size_t> counts;     // Of the archives in each layer.
  std::vector<std::string> keys;  // Of each layer, and of the one for the WorkingDir, which may not be needed.
  HeldTree known;                 // An image that has the first layers already.
  size_t kept = 0;
};

HelperJob config_job(const LayerWork& work, const FetchAccess& access, const std::string& draft, Size most);
Result<ImageConfig> read_config_answer(const JobResult& helper, const Credential& credential);

HelperJob unpack_job(const LayerWork& work, const FetchAccess& access, const PullPlan& plan, const std::string& draft,
                     Size most);
// Fills in all of the addition but its name and its origin.
Result<> read_unpack_answer(const JobResult& helper, const Credential& credential, const JobIdentity& identity,
                            const PullPlan& plan, TreeStore::Addition& addition);

}  // namespace entomb
